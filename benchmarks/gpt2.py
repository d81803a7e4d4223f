"""Times GPT-2's greedy generation beside `transformers`, each in a process of its own: python benchmarks/gpt2.py"""

import argparse
import contextlib
import io
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tables import publish, table

EXAMPLE = Path(__file__).parents[1] / "examples" / "gpt2.tl"
MODEL = "openai-community/gpt2"
PROMPT = "The hardest part of writing a compiler is"


def with_tensorlang(folder, most):
    import tensorlang

    os.environ["MODEL_FOLDER"] = folder
    main = tensorlang.load(EXAMPLE).Main
    context = 64 * (math.ceil(most / 64) + 1)  # the example's default for that many tokens
    runs = {tokens: main.bind(prompt=PROMPT, tokens=tokens, k=1, context=context) for tokens in (1, most)}

    def generate(tokens):
        with contextlib.redirect_stdout(io.StringIO()) as written:
            runs[tokens]()
        return written.getvalue().removesuffix("\n")

    return generate


def with_transformers(folder, most):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)

    def generate(tokens):
        ids = model.generate(**tokenizer(PROMPT, return_tensors="pt"), max_new_tokens=tokens, do_sample=False)
        return tokenizer.decode(ids[0], skip_special_tokens=True)

    return generate


CONTENDERS = {"Tensorlang": with_tensorlang, "transformers": with_transformers}


def seconds(call, rounds):
    def once():
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return [once() for _ in range(rounds)]


def generation(name, folder, launched, tokens, rounds):
    generate = CONTENDERS[name](folder, tokens)
    generate(1)
    first = time.time() - launched
    text = generate(tokens)
    one, whole = (statistics.median(seconds(lambda n=n: generate(n), rounds)) for n in (1, tokens))
    return {"first": first, "text": text, "whole": tokens / whole, "steady": (tokens - 1) / (whole - one)}


def bandwidth(size, rounds):
    """Bytes a second: the best that PyTorch's sum or NumPy's BLAS reads from memory, on all cores."""
    import numpy as np
    import torch

    table = np.ones((size // 4096, 1024), np.float32)
    readers = (torch.from_numpy(table).sum, lambda: table @ table[0])
    return table.nbytes / min(min(seconds(read, 5 * rounds)) for read in readers)


def in_a_process(*call):
    """Tensorlang starts with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, "--child", json.dumps(call)]
        done = subprocess.run(command, env=os.environ | {"TENSORLANG_CACHE": cache}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\n{call} failed")
    return json.loads(done.stdout.splitlines()[-1])


def bytes_a_token(folder):
    """Every weight once, but for the table of positions and the masks that the file also holds."""
    from safetensors import safe_open

    with safe_open(Path(folder, "model.safetensors"), "numpy") as file:
        names = set(file.keys()) - {"wpe.weight"}
        return sum(4 * math.prod(file.get_slice(n).get_shape()) for n in names if not n.endswith(".attn.bias"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=100, help="at least 2")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        print(json.dumps({"generation": generation, "bandwidth": bandwidth}[given.child[0]](*given.child[1:])))
        return
    from huggingface_hub import hf_hub_download

    files = [hf_hub_download(MODEL, name) for name in ("config.json", "model.safetensors", "tokenizer.json")]
    folder = str(Path(files[0]).parent)
    size = bytes_a_token(folder)
    limit = in_a_process("bandwidth", size, given.rounds)
    found = {n: in_a_process("generation", n, folder, time.time(), given.tokens, given.rounds) for n in CONTENDERS}
    if len({result["text"] for result in found.values()}) != 1:
        sys.exit(f"the texts differ: {found}")
    rows = [
        [name, *(f"{r[key]:.1f}" for key in ("first", "whole", "steady")), f"{r['steady'] * size / limit:.0%}"]
        for name, r in found.items()
    ]
    text = f"A token reads {size / 1e6:.0f} MB of weights, and memory gives {limit / 1e9:.1f} GB/s.\n\n"
    text += table(["", "first token, s", "tokens/s with the prompt", "tokens/s after it", "of the bandwidth"], rows)
    print(text)
    if not sys.argv[1:]:
        publish("onnx.md", "gpt2", text)


if __name__ == "__main__":
    main()
