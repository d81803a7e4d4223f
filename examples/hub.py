"""Finds a published model's files, for the examples that run one. Needs the extra `hub`."""

import os
from pathlib import Path


def file(model: str, name: str) -> str:
    """The path of one of a model's files. `model` is a folder, or a name on the Hugging Face Hub.

    The environment variable MODEL_FOLDER, if it is set, names a folder to use in its place.
    """
    chosen = os.environ.get("MODEL_FOLDER")
    folder = Path(chosen or model).expanduser()
    if chosen or folder.is_dir():
        if not (folder / name).is_file():
            raise FileNotFoundError(f"the folder {folder} has no file {name}")
        return str(folder / name)
    from huggingface_hub import hf_hub_download

    return hf_hub_download(model, name)
