"""Make the sample that `data.mnistSample` reads: python tools/make_mnist_sample.py FOLDER_OF_MNIST"""

import argparse

import numpy as np

from tensorlang.host.data.digits import SAMPLE, mnist

COUNTS = {"train": 8000, "test": 2000}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds the four IDX files, or receives them")
    digits = mnist(parser.parse_args().folder)
    sample = {}
    for part, count in COUNTS.items():
        # Even intervals, because the two halves of the test set come from different groups of writers.
        chosen = np.arange(count) * len(digits[f"{part}Labels"]) // count
        sample |= {name: digits[name][chosen] for name in (f"{part}Images", f"{part}Labels")}
    np.savez_compressed(SAMPLE, **sample)


if __name__ == "__main__":
    main()
