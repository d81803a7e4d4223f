"""SavedModels and MetaGraphDefs as functions."""

import shutil

import numpy as np
import pytest

import tensorlang
from tensorlang.cli import main

tf = pytest.importorskip("tensorflow")
v1 = tf.compat.v1
rng = np.random.default_rng(0)
IMAGES = rng.normal(size=(5, 12, 12, 1)).astype(np.float32)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            tf.keras.Input((12, 12, 1), name="images"),
            layers.Conv2D(4, 3, activation="relu"),
            layers.BatchNormalization(name="norm"),
            layers.MaxPooling2D(),
            layers.SeparableConv2D(6, 3, padding="same", activation="gelu"),
            layers.AveragePooling2D(2),
            layers.Reshape((4, 6)),
            layers.Flatten(),
            layers.Dropout(0.5),
            layers.Dense(3, activation="softmax", name="last"),
        ]
    )
    model.set_weights([rng.uniform(-0.6 * (w.ndim > 1), 0.6, w.shape) for w in model.get_weights()])
    folder = tmp_path_factory.mktemp("models") / "net"
    model.export(str(folder), verbose=False)
    return model, folder


@pytest.fixture
def natively(monkeypatch):
    monkeypatch.setattr("tensorlang.interop.tensorflow.calls.call", None)


def saved(folder, function, *specs, **state):
    module = tf.Module()
    for name, value in state.items():
        setattr(module, name, value)
    module.f = tf.function(function, input_signature=specs, autograph=False)
    tf.saved_model.save(module, str(folder), signatures=module.f)
    return folder


def test_a_draw_keeps_its_seeds(tmp_path):
    def noisy(x):
        return x + tf.raw_ops.RandomUniform(shape=[3], dtype=tf.float32, seed=5, seed2=6)

    folder, x = saved(tmp_path, noisy, tf.TensorSpec([3])), np.zeros(3, np.float32)
    theirs, net = tf.function(noisy), tensorlang.load(folder)
    expected = [theirs(x).numpy() for _ in range(2)]
    tf.random.set_seed(None)  # which starts every op's sequence again
    np.testing.assert_array_equal([net.Main(x) for _ in range(2)], expected)


def test_a_keras_network_matches_and_runs_natively(network, natively):
    model, folder = network
    net = tensorlang.load(folder)
    for batch in (IMAGES, IMAGES[:1]):
        np.testing.assert_allclose(net.Main(batch), model(batch), atol=1e-4)
    with pytest.raises(tensorlang.CompileError, match=r"`images` must be float32<\?, 12, 12, 1>"):
        net.Main(images=IMAGES[:, 1:])


def test_an_imported_network_has_variables_and_gradients(network, natively):
    model, folder = network
    program = """import net "net"
    func loss(x) { emit net.Main(x)[.., 0].sum() }
    slopes = grad[loss, wrt: variables[loss]]"""
    slopes = tensorlang.compile(program, roots=[folder.parent], backend="reference").slopes(IMAGES)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(IMAGES)[:, 0])
    expected = tape.gradient(loss, model.trainable_variables)
    names = ["net." + variable.path.replace("/", ".") for variable in model.trainable_variables]
    assert sorted(slopes) == sorted(names)
    for name, slope in zip(names, expected):
        np.testing.assert_allclose(slopes[name], slope, atol=1e-4)


@pytest.mark.parametrize(
    ("target", "name"), [("savedmodel", "m"), ("metagraph", "m.metagraph"), ("metagraph", "m.pbtxt")]
)
def test_an_imported_network_exports_for_any_batch_and_imports_again(network, tmp_path, target, name):
    model, folder = network
    program = tmp_path / "again.tl"
    program.write_text('import net "net"\nfunc Predict(x float32<n, 12, 12, 1>) { emit net.Main(x) }')
    with pytest.raises(SystemExit, match="0"):
        main(
            ["build", str(program), "--root", str(folder.parent), "--target", target, "--output", str(tmp_path / name)]
        )
    again = tensorlang.load(tmp_path / name, backend="reference")
    np.testing.assert_allclose(again.Predict(IMAGES), model(IMAGES), atol=1e-4)


def test_a_recurrent_network_with_attention(tmp_path):
    layers = tf.keras.layers
    tokens = tf.keras.Input((4,), dtype="int32")
    vectors = layers.LayerNormalization()(layers.Embedding(9, 4)(tokens))
    model = tf.keras.Model(tokens, layers.LSTM(3)(layers.MultiHeadAttention(2, 2)(vectors, vectors)))
    model.export(str(tmp_path), verbose=False)
    x = np.int32([[1, 2, 3, 8], [0, 0, 5, 2]])
    np.testing.assert_allclose(tensorlang.load(tmp_path, backend="reference").Main(x), model(x), atol=1e-5)


def test_conditions_loops_state_and_other_ops(tmp_path, backend):
    calls, weight = tf.Variable(10, name="calls"), tf.Variable(1.5)

    def f(x, n):
        calls.assign_add(1)
        _, y = tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, y * weight), (0, x))
        z = tf.cond(tf.reduce_sum(x) > 0, lambda: y + 1, lambda: -y)
        return {"z": tf.reshape(z, (tf.shape(x)[0] // 2, -1)), "gamma": tf.math.lgamma(x * x), "calls": calls + 0}

    saved(tmp_path, f, tf.TensorSpec([None]), tf.TensorSpec([], tf.int32), calls=calls, weight=weight)
    m = tensorlang.load(tmp_path, backend=backend)
    for x, n in ((np.float32([1, 2, 3, 4]), 3), (np.float32([-1, -2, 3, -4]), 0)):
        found, expected = m.Main(x=x, n=n), f(x, n)
        for name in ("z", "gamma", "calls"):
            np.testing.assert_allclose(found[name], expected[name], rtol=1e-5, atol=1e-6)
    assert int(m.variables["calls"]) == 12


def test_a_tensorflow_1_checkpoint(tmp_path, natively):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2])
        w = v1.Variable([[1.0], [2.0]], name="w", use_resource=False)
        y = tf.matmul(x, w)
        session.run(w.assign([[3.0], [4.0]]))
        saver = v1.train.Saver()
        saver.save(session, str(tmp_path / "model"), write_meta_graph=False)
        meta = saver.export_meta_graph()
        meta.signature_def["2 score!"].CopyFrom(v1.saved_model.predict_signature_def({"in": x}, {"a/b": y}))
    (tmp_path / "model.meta").write_bytes(meta.SerializeToString())
    m = tensorlang.load(tmp_path / "model.meta")
    assert m.x2_score_.named_outputs(in_=[[1, 1]])["a_b"].tolist() == [[7]]


def test_loading_runs_nothing(tmp_path):
    def f(x):
        tf.io.write_file(str(tmp_path / "mark"), "ran")
        return x

    m = tensorlang.load(saved(tmp_path / "m", f, tf.TensorSpec([])))
    assert not (tmp_path / "mark").exists()
    m.Main(1.0)
    assert (tmp_path / "mark").read_text() == "ran"


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("saved_model.pb", lambda data: data[: len(data) // 2], "is not a whole SavedModel"),
        ("saved_model.pb", lambda data: b"", "holds no graph"),
        ("saved_model.pb", lambda data: b"\x89PNG\r\n\x1a\n" + bytes(50), "is not a whole SavedModel"),
        ("variables/variables.index", lambda data: data[:100], "is damaged"),
        ("variables/variables.data-00000-of-00001", lambda data: data[:100], "is damaged"),
        ("variables/variables.index", None, "there is no value for the model's variable"),
    ],
)
def test_a_damaged_model_gets_a_clear_error(network, tmp_path, file, change, message):
    target = shutil.copytree(network[1], tmp_path / "net") / file
    target.write_bytes(change(target.read_bytes())) if change else target.unlink()
    with pytest.raises(tensorlang.CompileError, match=message) as caught:
        tensorlang.compile('\nimport "net"', roots=[tmp_path])
    assert caught.value.frames[-1].line == 2


@pytest.mark.parametrize("name", ["notes.metagraph", "notes.pbtxt", "notes.pb"])
@pytest.mark.parametrize("content", [b"Dear reader,\n", b"\xff\xfe\x00"])
def test_a_foreign_file_gets_a_clear_error(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(tensorlang.CompileError, match="is not a whole MetaGraphDef"):
        tensorlang.load(tmp_path / name)
