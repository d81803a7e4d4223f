"""Writes ResNet-18 as ONNX, with the published weights of `timm/resnet18.a1_in1k`: python benchmarks/resnet18.py FILE

The graph is the one that PyTorch exports, with each batch norm folded into the convolution before it. It is written
out here so that neither timm nor torchvision is needed.
"""

import sys

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

EPSILON = 1e-5


def resnet18() -> onnx.ModelProto:
    published = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    nodes, stored = [], {name: published[name] for name in ("fc.weight", "fc.bias")}

    def node(op, *inputs, name=None, **attributes):
        name = name or f"{op}_{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def conv(x, name, norm, stride=1):
        w = published[f"{name}.weight"]
        scale = published[f"{norm}.weight"] / np.sqrt(published[f"{norm}.running_var"] + EPSILON)
        stored[f"{name}.weight"] = w * scale[:, None, None, None]
        stored[f"{name}.bias"] = published[f"{norm}.bias"] - published[f"{norm}.running_mean"] * scale
        window = dict(kernel_shape=w.shape[2:], strides=[stride] * 2, pads=[w.shape[2] // 2] * 4)
        return node("Conv", x, f"{name}.weight", f"{name}.bias", name=name, **window)

    x = node("Relu", conv("images", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{i}" for layer in range(1, 5) for i in range(2)):
        halves = f"{block}.downsample.0.weight" in published
        y = node("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", 1 + halves))
        y = conv(y, f"{block}.conv2", f"{block}.bn2")
        skip = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x
        x = node("Relu", node("Add", y, skip))
    node("Gemm", node("Flatten", node("GlobalAveragePool", x)), "fc.weight", "fc.bias", name="logits", transB=1)
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(array, name) for name, array in stored.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


if __name__ == "__main__":
    onnx.save(resnet18(), sys.argv[1])
