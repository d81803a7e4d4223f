"""A model as a module: its names, its variables, its shapes, and the errors about it."""

import random

import numpy as np
import onnx
import pytest
from onnx_helpers import assert_agrees, floats, model, refusal, saved

import tensorlang
from tensorlang.api.environment import read_source
from tensorlang.api.modules import Runtime
from tensorlang.backends import Options
from tensorlang.ir import TensorType, param, walk
from tensorlang.ir.sizes import named_size
from tensorlang.ir.types import float32

NETWORK = """(float[batch, 2, 6, 6] x) => (float[batch, 1] y) {
  a = Conv <pads = [1, 1, 1, 1]> (x, kernel)
  b = BatchNormalization(a, gain, bias, mean, variance)
  c = Relu(b)
  d = Conv(c, second)
  e = Add(d, c)
  f = Resize(e, "", scales)
  g = GlobalAveragePool(f)
  h = Flatten(g)
  i = Pow(h, exponent)
  j = Add(i, epsilon)
  k = MatMul(j, head)
  y = Add(k, offset)
}"""
WEIGHTS = {"kernel": floats(3, 2, 3, 3), "gain": floats(3), "bias": floats(3, seed=1), "second": floats(3, 3, 1, 1)}
WEIGHTS |= {"head": floats(3, 1), "offset": floats(1)}
STATISTICS = {"mean": floats(3, seed=2), "variance": floats(3) ** 2 + 1}
SETTINGS = {"scales": np.float32([1, 1, 2, 2]), "exponent": np.float32([2]), "epsilon": np.float32([1e-3])}


def network():
    return model(NETWORK, **WEIGHTS, **STATISTICS, **SETTINGS)


def program(path, *shapes):
    """The IR of `Main` for float inputs of these shapes."""
    session = Runtime(Options("reference")).session
    main = session.load_model(path).get("Main")
    return session.specialise(main, [param(TensorType(float32, shape)) for shape in shapes], {})[0]


def test_weights_are_trained_and_statistics_and_settings_are_not(tmp_path):
    path = saved(tmp_path, network())
    source = """import net "model.onnx"
    func loss(x) { emit net.Main(x).squared().mean() }
    step = train.SGD[loss: loss, rate: 1e-5]"""
    module, x = tensorlang.compile(source, roots=[tmp_path], backend="reference"), floats(4, 2, 6, 6)
    assert_agrees(module.net.Main, path, x, tolerance=1e-4)
    before = WEIGHTS | STATISTICS
    assert set(module.variables) == {"step.count", *(f"net.{name}" for name in before)}
    assert float(module.step(x)) > float(module.loss(x))
    assert {name for name in before if (np.asarray(module.variables[f"net.{name}"]) != before[name]).any()} == {
        *WEIGHTS
    }


def test_no_transposition_stands_between_convolutions(tmp_path):
    text = """(float[1, 3, 6, 6] x) => (float[1, 3, 6, 6] y) {
      a = Conv(x, w)
      b = Relu(a)
      c = Conv(b, w)
      d = Add(c, b)
      y = Mul(d, scale)
    }"""
    path = saved(tmp_path, model(text, w=floats(3, 3, 1, 1), scale=floats(3, 1, 1)))
    assert_agrees(tensorlang.load(path, backend="reference").Main, path, floats(1, 3, 6, 6))
    moved = [node for node in walk(program(path, (1, 3, 6, 6)).outputs) if node.op.name == "transpose"]
    assert [node.shape for node in moved if 6 in node.shape] == [(1, 6, 6, 3), (1, 3, 6, 6)]


HEADS = """(float[batch, length, 6] x) => (float[a, b, c, d] y) {
  shape = Shape(x)
  zero = Constant <value_ints = [0]> ()
  one = Constant <value_ints = [1]> ()
  two = Constant <value_ints = [2]> ()
  rest = Constant <value_ints = [2, -1]> ()
  batch = Gather(shape, zero)
  length = Slice(shape, one, two)
  twice = Mul(length, two)
  half = Div(twice, two)
  target = Concat <axis = 0> (batch, half, rest)
  at = Slice(positions, zero, length)
  rows = Gather(table, at)
  placed = Add(x, rows)
  heads = Reshape(placed, target)
  rank = Shape(target)
  ones = ConstantOfShape <value = int64[1] {1}> (rank)
  free = Neg(ones)
  left = Equal(target, free)
  wanted = Where(left, ones, target)
  y = Expand(heads, wanted)
}"""


def test_shape_arithmetic_folds_for_numbers_and_for_named_sizes(tmp_path):
    path = saved(tmp_path, model(HEADS, positions=np.arange(300), table=floats(300, 6)))
    assert_agrees(tensorlang.load(path, backend="reference").Main, path, floats(2, 5, 6))
    assert {node.op.name for node in walk(program(path, (2, 5, 6)).outputs)} <= {
        "param", "slice", "broadcast", "add", "reshape"
    }  # fmt: skip
    n, m = named_size("n"), named_size("m")
    assert program(path, (n, m, 6)).outputs[0].shape == (n, m, 2, 3)


def test_inputs_are_checked_against_their_named_sizes(tmp_path):
    path = saved(tmp_path, model("(float[n, 2] a, float[n, ?] b) => (float[n, ?] c) { c = Concat <axis = 1> (a, b) }"))
    main = tensorlang.load(path, backend="reference").Main
    assert np.asarray(main(b=[[3]], a=[[1, 2]])).tolist() == [[1, 2, 3]]
    with pytest.raises(tensorlang.CompileError, match="n is 3, not 4"):
        main(floats(3, 2), floats(4, 2))
    with pytest.raises(tensorlang.CompileError, match="`a` must be float32<n, 2>, but it is float64<3, 2>"):
        main(np.zeros((3, 2)), floats(3, 2))


def test_names_that_a_program_cannot_write_are_changed(tmp_path):
    names = ["input.1", "input/1", "for", "0", "float32", "größe", "_graph", "a) { print(1) }"]
    inputs = ", ".join(f'float["2 * n", "input.1"] "{name}"' for name in names)
    quoted = ", ".join(f'"{name}"' for name in names)
    text = f'({inputs}) => (float[?, ?] "out:0", float[?, ?] "for") {{ "out:0" = Sum({quoted}) }}'
    main = tensorlang.load(saved(tmp_path, model(text), "a modèle.onnx"), backend="reference").Main
    assert main.inputs == ["input_1", "input_1_", "for_", "x0", "xfloat32", "gr__e", "x_graph", "a____print_1___"]
    result = main(*[[[i]] for i in range(8)])
    assert {name: np.asarray(value).item() for name, value in result.items()} == {"out_0": 28, "for_": 2}


def test_data_model_reads_a_path_that_the_program_works_out(tmp_path):
    path = saved(tmp_path, model("(float[2] x) => (float[2] y) { y = Mul(x, w) }", w=np.float32([2, 3])))
    module = tensorlang.compile(f'net = data.model("{path.parent.as_posix()}" + "/model.onnx")\ny = net.Main([1, 2])')
    assert np.asarray(module.y).tolist() == [2, 6]
    assert list(module.variables) == ["net.w"]
    with pytest.raises(tensorlang.CompileError, match=r"notes\.txt is not a model"):
        tensorlang.compile('data.model("notes.txt")')


@pytest.mark.parametrize("fill", [1, 0])
def test_the_range_that_pytorch_writes_before_opset_11(tmp_path, fill):
    text = f"""(float[n, m] x) => (int64[2, ?] y) {{
      shape = Shape(x) filled = ConstantOfShape<value = int64[1] {{{fill}}}>(shape) y = NonZero(filled)
    }}"""
    path = saved(tmp_path, model(text, 9))
    for shape in ((2, 3), (1, 1), (0, 2)):
        assert_agrees(tensorlang.load(path, backend="reference").Main, path, floats(*shape))


def test_a_model_is_not_read_as_a_program(tmp_path):
    path = saved(tmp_path, model("(float[1] x) => (float[1] y) { y = Neg(x) }"))
    with pytest.raises(tensorlang.CompileError, match="is a model, not a program"):
        read_source(path)


def test_all_unsupported_ops_are_named_in_one_error(tmp_path):
    text = """(float[3] x, bool c) => (float[3] y, int64[1, ?] z) {
      unused = Compress(x, c)
      a = other.Magic(x)
      z = NonZero(a)
      y = If(c) <
        then_branch = p () => (float[3] u) { u = RandomNormalLike(x) },
        else_branch = q () => (float[3] v) { v = own.F(x) }
      >
    }
    <domain: "own", opset_import: ["": 18]> F (a) => (b) { b = Unique(a) }"""
    message = refusal(saved(tmp_path, model(text)))
    assert "ops that are not supported: NonZero, RandomNormalLike, Unique, other.Magic\n" in message
    assert "a shape cannot depend on the data, as it does in NonZero and Unique" in message


@pytest.mark.parametrize(
    ("text", "opset", "message"),
    [
        ("(string[1] x) => (string[1] y) { y = Identity(x) }", 18, "input 'x' has the element type string"),
        ("(float[1] x) => (seq(float[1]) y) { y = SequenceConstruct(x) }", 18, "output 'y' is of the kind `sequence`"),
        ("(float[1] x) => (float[1] y) { y = Relu(x) }", 999, "uses opset 999"),
        ("(float[1] x) => (float[1] y) { y = Relu(z) }", 18, "damaged: 'z' is used before anything gives it"),
        ("(float[1] x) => (float[1] y) { y = Relu(y) }", 18, "damaged: 'y' is used before anything gives it"),
        ("(float[1] x) => (float[1] y) { y = Add(x) }", 18, "damaged: one Add node has 1 inputs"),
        ("(float[1] x) => (float[1] y) { y = Cast(x) }", 18, "lacks the attribute to"),
        ("(float[1] x) => (float[1] y) { y = Elu <alpha = [1]> (x) }", 18, "cannot have the attribute 'alpha'"),
        ('() => (float y) { y = own.F() } <domain: "own"> F () => (b) { b = own.F() }', 18, "a function calls itself"),
    ],
)
def test_a_model_that_cannot_be_imported(tmp_path, text, opset, message):
    assert message in refusal(saved(tmp_path, model(text, opset)))


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_errors_name_the_node(tmp_path, backend):
    text = '(int64[n] at, float[k] x) => (float[n] y) { ["pick"] rows = Gather(w, at) ["sum"] y = Add(rows, x) }'
    main = tensorlang.load(saved(tmp_path, model(text, w=floats(4))), backend=backend).Main
    with pytest.raises(tensorlang.RunError) as caught:
        main([1, 7], floats(2))
    assert "index 7 is out of bounds for an axis of size 4" in str(caught.value)
    assert "model.onnx:1:1 in the node `pick`\n 1 | rows = Gather(w, at)" in str(caught.value)
    with pytest.raises(tensorlang.CompileError, match=r"(?s)cannot broadcast.*model.onnx:2:1 in the node `sum`"):
        main([1, 2], floats(3))


def test_attributes_that_onnx_has_no_function_for(tmp_path):
    text = "(uint8[5] x) => (uint8[1] y) { y = Pack <radix = 3, group_size = 99> (x) }"
    if not onnx.defs.has("Pack"):
        pytest.skip("this version of onnx lacks Pack")
    main = tensorlang.load(saved(tmp_path, model(text, onnx.defs.onnx_opset_version()))).Main
    with pytest.raises(tensorlang.CompileError, match="inputs and attributes do not suit Pack"):
        main([0, 1, 2, 0, 1])


def test_a_file_that_is_missing_or_cut_short(tmp_path):
    assert "cannot read" in refusal(tmp_path / "none.onnx")
    path, whole = tmp_path / "cut.onnx", network().SerializeToString()
    # The last bytes import a domain that no node uses.
    for length in range(len(whole) - len(network().opset_import[1].SerializeToString()) - 2):
        path.write_bytes(whole[:length])
        assert any(words in refusal(path) for words in ("is not a whole ONNX model", "is damaged")), length


def test_a_flipped_bit_gives_a_result_or_an_error_of_ours(tmp_path):
    """The format has no checksum, so a flip in a weight or a name may leave a good model."""
    whole, path, draw = network().SerializeToString(), tmp_path / "flipped.onnx", random.Random(0)
    refused = 0
    for bit in draw.sample(range(8 * len(whole)), 300):
        flipped = bytearray(whole)
        flipped[bit // 8] ^= 1 << bit % 8
        path.write_bytes(flipped)
        try:
            tensorlang.load(path).Main.check(floats(1, 2, 6, 6))
        except tensorlang.CompileError:
            refused += 1
    assert refused > 60


def test_a_sparse_initializer(tmp_path):
    proto = model("(float[2, 2] x) => (float[2, 2] y) { y = Add(x, w) }")
    values, positions = onnx.numpy_helper.from_array(np.float32([5, 6]), "w"), np.int64([[0, 1], [1, 0]])
    sparse = onnx.helper.make_sparse_tensor(values, onnx.numpy_helper.from_array(positions), [2, 2])
    proto.graph.sparse_initializer.append(sparse)
    assert np.asarray(tensorlang.load(saved(tmp_path, proto)).Main([[1, 1], [1, 1]])).tolist() == [[1, 6], [7, 1]]
