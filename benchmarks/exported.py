"""Times an exported LeNet beside the same model under `tf.function`: python benchmarks/exported.py"""

import argparse
import statistics
import tempfile
import time
from functools import partial

import numpy as np
import tensorflow as tf

import tensorlang
from tensorlang.api.export import export

SOURCE = """
first = nn.Conv2D[inputs: 1, outputs: 32, size: 5]
second = nn.Conv2D[inputs: 32, outputs: 64, size: 5]
hidden = nn.Dense[inputs: 7 * 7 * 64, outputs: 512]
last = nn.Dense[inputs: 512, outputs: 10]

func Predict(images float32<n, 28, 28, 1>) {
  images -> first -> nn.relu -> nn.maxPool -> second -> nn.relu -> nn.maxPool
  emit logits = ^ -> nn.flatten -> hidden -> nn.relu -> last
}
"""


def traced(variables):
    weights = {name: tf.Variable(np.asarray(value)) for name, value in variables.items()}

    @tf.function(input_signature=[tf.TensorSpec((None, 28, 28, 1))])
    def predict(images):
        x = images
        for layer in ("first", "second"):
            x = tf.nn.bias_add(tf.nn.conv2d(x, weights[f"{layer}.w"], 1, "SAME"), weights[f"{layer}.b"])
            x = tf.nn.max_pool2d(tf.nn.relu(x), 2, 2, "VALID")
        x = tf.nn.relu(tf.nn.bias_add(tf.reshape(x, (-1, 7 * 7 * 64)) @ weights["hidden.w"], weights["hidden.b"]))
        return {"logits": tf.nn.bias_add(x @ weights["last.w"], weights["last.b"])}

    return predict


def median_milliseconds(calls, rounds):
    """The calls take turns, so that a change in the machine's load affects all alike."""
    times = [[] for _ in calls]
    for _ in range(rounds):
        for call, record in zip(calls, times):
            start = time.perf_counter()
            call()["logits"].numpy()
            record.append(1000 * (time.perf_counter() - start))
    return map(statistics.median, times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=300)
    rounds = parser.parse_args().rounds
    module = tensorlang.compile(SOURCE)
    with tempfile.TemporaryDirectory() as folder:
        export(module, "savedmodel", folder)
        loaded = tf.saved_model.load(folder)
    contenders = (loaded.signatures["Predict"], traced(module.variables))
    print("| batch | exported, ms | `tf.function`, ms | speed-up |\n|---|---|---|---|")
    for batch in (1, 100):
        images = tf.random.stateless_uniform((batch, 28, 28, 1), (0, 0))
        calls = [partial(contender, images=images) for contender in contenders]
        np.testing.assert_allclose(*(call()["logits"] for call in calls), atol=1e-4)
        ours, theirs = median_milliseconds(calls, rounds)
        print(f"| {batch} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.2f}x |")


if __name__ == "__main__":
    main()
