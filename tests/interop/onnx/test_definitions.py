"""Older opsets, and attributes that the node tests leave out, beside ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx_helpers import assert_agrees, floats, saved

import tensorlang

X, IMAGE = floats(2, 3, 4), floats(2, 4, 7, 6)
BYTES = np.random.default_rng(0).integers(0, 256, (1, 2, 5, 5), np.uint8)
LENGTHS = np.int32([5, 2, 3])


def ints(*values):
    return np.int64(values)


def recurrent(gates, directions):
    weights = floats(directions, gates * 6, 4), floats(directions, gates * 6, 6), floats(directions, gates * 12)
    return [floats(5, 3, 4), *(w / 2 for w in weights), LENGTHS, floats(directions, 3, 6)]


def case(opset, op, *inputs, outputs=1, **attributes):
    return pytest.param(opset, op, inputs, outputs, attributes, id=f"{op}-{opset}")


CASES = [
    *(case(opset, op, X) for opset in (9, 11, 13) for op in ("Softmax", "LogSoftmax", "Hardmax")),
    *(case(9, op, X) for op in ("Selu", "Elu", "HardSigmoid", "Shrink", "Softsign", "Flatten", "ReduceL2", "Dropout")),
    case(9, "MeanVarianceNormalization", IMAGE),
    case(10, "ThresholdedRelu", X),
    case(12, "Celu", X, alpha=2.0),
    case(9, "Clip", X, min=-0.5),
    case(11, "Clip", X, None, np.float32(0.5)),
    case(9, "Pad", X, pads=[0, 1, -1, 0, 2, 1], value=3.0),
    case(9, "Pad", X, pads=[0, 1, 2, 0, 2, 1], mode="reflect"),
    case(9, "Slice", X, starts=[1, -3], ends=[100, -1], axes=[1, 2]),
    case(10, "Slice", X, ints(-1, 10), ints(-(2**63), 0), ints(1, 2), ints(-2, -1)),
    case(13, "Slice", X, ints(-9), ints(-20), ints(2), ints(-1)),
    case(9, "Split", X, outputs=2, axis=1, split=[1, 2]),
    case(11, "Split", X, outputs=2, axis=-1),
    case(9, "Squeeze", floats(1, 3, 1), axes=[2]),
    case(9, "Squeeze", floats(1, 3, 1)),
    case(11, "Unsqueeze", X, axes=[-1, 0]),
    case(9, "TopK", X, outputs=2, k=2),
    case(11, "ReduceSum", X, axes=[0, -1], keepdims=0),
    case(13, "ReduceMean", np.int32([[1, 2, 4], [-1, -2, -4]]), axes=[1]),
    case(9, "ArgMax", X, axis=1),
    case(9, "Gemm", floats(3, 2), floats(3, 4), floats(4), transA=1, alpha=2.0, beta=0.5),
    case(9, "BatchNormalization", IMAGE, floats(4), floats(4, seed=1), floats(4, seed=2), floats(4) ** 2),
    case(21, "GroupNormalization", IMAGE, floats(4), floats(4, seed=1), num_groups=2),
    case(9, "OneHot", ints(0, 2, 5), ints(3), np.float32([-1, 1])),
    case(9, "Scatter", floats(3, 2), ints([2, 0]), floats(1, 2)),
    case(13, "Gather", X, ints([3, -1], [0, 0]), axis=2),
    case(13, "Gather", X, ints(1, 3), axis=2),
    case(13, "Div", np.int32([7, -7, 7, -7, -6]), np.int32([2, 2, -2, -2, 2])),
    case(13, "Pow", X, np.float32(3)),
    case(9, "Upsample", IMAGE, np.float32([1, 1, 2, 1.5])),
    case(9, "Upsample", IMAGE, np.float32([1, 1, 2, 1.5]), mode="linear"),
    case(10, "Resize", IMAGE, np.float32([1, 1, 0.6, 2.5])),
    case(10, "Resize", IMAGE, np.float32([1, 1, 0.6, 2.5]), mode="linear"),
    case(11, "Resize", IMAGE, floats(0), floats(0), ints(2, 4, 9, 4), mode="cubic"),
    case(13, "Resize", floats(1, 1, 300, 2), None, None, ints(1, 1, 700, 3), mode="linear"),
    case(9, "Conv", IMAGE, floats(6, 2, 3, 2), floats(6), group=2, dilations=[2, 1], pads=[1, 0, 2, 1], strides=[1, 2]),
    case(11, "Conv", X, floats(5, 3, 2), auto_pad="SAME_LOWER"),
    case(11, "ConvTranspose", IMAGE, floats(4, 3, 3, 2), floats(6), group=2, strides=[2, 3], pads=[1, 0, 0, 1]),
    case(11, "ConvTranspose", IMAGE, floats(4, 3, 3, 3), strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]),
    case(11, "ConvTranspose", IMAGE, floats(4, 3, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER"),
    case(11, "ConvTranspose", IMAGE, floats(4, 3, 3, 3), strides=[2, 2], output_shape=[14, 12]),
    case(9, "MaxPool", IMAGE, outputs=2, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 1, 1, 0]),
    case(12, "MaxPool", IMAGE, outputs=2, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1, storage_order=1),
    case(9, "AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1, 0, 1, 2]),
    case(19, "AveragePool", IMAGE, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1, count_include_pad=1),
    case(9, "LRN", IMAGE, size=3, alpha=0.5),
    case(16, "GridSample", IMAGE, floats(2, 3, 5, 2), mode="bicubic", padding_mode="reflection"),
    case(16, "GridSample", IMAGE, floats(2, 3, 5, 2), padding_mode="border", align_corners=1),
    case(10, "ConvInteger", BYTES, BYTES[..., :2, :2], np.uint8(7), np.uint8(100), pads=[1] * 4),
    case(9, "RNN", *recurrent(1, 1), outputs=2, hidden_size=6, direction="reverse", activations=["Relu"]),
    case(9, "GRU", *recurrent(3, 2), outputs=2, hidden_size=6, direction="bidirectional", linear_before_reset=1),
    case(14, "GRU", *recurrent(3, 1), outputs=2, hidden_size=6, clip=0.7),
    case(9, "LSTM", *recurrent(4, 2), floats(2, 3, 6, seed=1), floats(2, 18), outputs=3, hidden_size=6,
         direction="bidirectional"),
    case(14, "LSTM", *recurrent(4, 1), outputs=3, hidden_size=6, input_forget=1),
    case(14, "LSTM", *recurrent(4, 1), outputs=3, hidden_size=6, activations=["HardSigmoid", "LeakyRelu", "Softsign"],
         activation_alpha=[0.3, 0.1], activation_beta=[0.4]),
]  # fmt: skip


@pytest.mark.parametrize(("opset", "op", "inputs", "outputs", "attributes"), CASES)
def test_an_op_agrees_with_onnx_runtime(tmp_path, opset, op, inputs, outputs, attributes):
    """The first input is the graph's, and the rest are stored."""
    names = ["" if array is None else f"x{i}" for i, array in enumerate(inputs)]
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        op,
        [helper.make_tensor_value_info("x0", helper.np_dtype_to_tensor_dtype(inputs[0].dtype), inputs[0].shape)],
        list(map(helper.make_empty_tensor_value_info, results)),
        [numpy_helper.from_array(np.asarray(array), name) for name, array in zip(names[1:], inputs[1:]) if name],
    )
    path = saved(tmp_path, helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10))
    assert_agrees(tensorlang.load(path, backend="reference").Main, path, inputs[0], tolerance=5e-5)
