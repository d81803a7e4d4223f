"""Run the XLA tests on a GPU, then time the nine workloads there beside JAX and torch.compile.

    python benchmarks/gpu.py                      rewrites the table in docs/scaling.md

It needs the extras `test` and `benchmarks`, with CUDA builds of JAX and PyTorch. Without a GPU it says why it skips.
"""

import os
import subprocess
import sys
from pathlib import Path

from tables import publish
from xla import MAIN, comparison

ROOT = Path(__file__).parent.parent


def python(*arguments, **env):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=os.environ | env, capture_output=True, text=True)


def main():
    if (found := python("-m", "tensorlang", "devices", "--device", "gpu")).returncode:
        print(f"skipped: {found.stderr.strip().removeprefix('error: ')}")
        return
    print(found.stdout, flush=True)
    tests = python("-m", "pytest", "-q", "tests/backends/xla", TENSORLANG_TEST_DEVICE="gpu", JAX_PLATFORMS="cuda,cpu")
    print(tests.stdout, flush=True)
    peers = ["JAX", "JAX, queued", "torch.compile"]
    if python("-c", "import torch; assert torch.cuda.is_available()").returncode:
        print(f"skipped {peers.pop()}: there is no CUDA build of PyTorch")
    print(text := comparison(MAIN, "gpu", peers))
    publish("scaling.md", "gpu", f"On {found.stdout.splitlines()[0].split('  ')[1]}:\n\n{text}")
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
