"""Finds a published model's files, for the examples that run one. Needs the extra `hub`."""

from pathlib import Path


def file(model: str, name: str) -> str:
    """The path of one of a model's files. `model` is a folder, or a name on the Hugging Face Hub."""
    if (folder := Path(model).expanduser()).is_dir():
        if not (folder / name).is_file():
            raise FileNotFoundError(f"the folder {model} has no file {name}")
        return str(folder / name)
    from huggingface_hub import hf_hub_download

    return hf_hub_download(model, name)
