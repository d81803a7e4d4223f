"""A resumed run equals an unbroken one, also for variables that exist only once their function is compiled."""

import numpy as np
import pytest

import tensorlang

STEP = """
func step(x) {
  var total = random.uniform(<2>)
  layers = nn.Dense[inputs: 2, outputs: 2] -> nn.Dense[inputs: 2, outputs: 2]
  total = total + layers(random.uniform(<1, 2>))[0] * x
  emit total
}
"""


@pytest.fixture
def load(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda text: tensorlang.compile(text, backend=backend)


@pytest.mark.parametrize(
    "text",
    [
        STEP + 'RESUME\nfor i in 0..COUNT { step(1) }\ndata.save("a")',
        "RESUME\n" + STEP + 'for i in 0..COUNT { step(1) }\ndata.save("a")',
        STEP + 'func run() { RESUME; for i in 0..COUNT { step(1); data.save("a") } }\nrun()',
        STEP + 'after { var k = 1; RESUME; for i in 0..COUNT { k = k + 1; step(k) }; data.save("a") }',
        'RESUME\nfor i in 0..COUNT { var k = 1.0; k = k + random.uniform(<>); data.save("a") }',
    ],
    ids=["top level", "above the function", "in a function", "one statement", "a loop's own"],
)
def test_resuming(text, load, tmp_path):
    text = text.replace("RESUME", 'if data.exists("a") { data.restore("a") }')
    whole = load(text.replace("COUNT", "4")).variables
    (tmp_path / "a").unlink()
    load(text.replace("COUNT", "2"))
    resumed = load(text.replace("COUNT", "2")).variables
    assert list(resumed) == list(whole) != []
    for name in whole:
        np.testing.assert_array_equal(resumed[name], whole[name], name)


COUNTER = """
func count() { var n = 0; n = n + 1; emit n }
func save() { data.save("a") }
func restore() { data.restore("a") }
"""


def test_code_that_was_compiled_before_the_variable_was_made(load):
    m = load(COUNTER)
    m.save(), m.restore(), m.count(), m.save(), m.count(), m.restore()
    assert int(m.count()) == 2


def test_a_value_that_nothing_has_claimed_is_saved_again(load):
    load(COUNTER + "count(); save()")
    load(COUNTER + "restore(); save()")
    assert int(load(COUNTER + "restore()").count()) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COUNTER.replace("count", "tally") + "restore()", "extra in the file: count.n"),
        (COUNTER.replace("var n", "n") + "count(); restore()", "extra in the file: count.n"),
        (COUNTER.replace("n = 0", "n = 0.0") + "restore(); count()", "count.n is int32<> in the restored file"),
    ],
)
def test_another_program_is_refused(text, message, load):
    load(COUNTER + "count(); save()")
    with pytest.raises(tensorlang.Error, match=message):
        load(text)


def test_a_misshapen_value_is_refused_at_every_call(load):
    load(COUNTER + "count(); save()")
    m = load(COUNTER.replace("n = 0", "n = 0.0") + "restore()")
    for _ in range(2):
        with pytest.raises(tensorlang.CompileError, match="in the restored file"):
            m.count()


def test_a_file_from_before_a_function_was_compiled_takes_its_variables_back(load):
    module = load("""
        var w = 1
        func count() { state calls = 10; calls = calls + 1; w = w + 1; emit calls }
        data.save("early")
        count(); count()
        data.restore("early")""")
    assert {name: int(value) for name, value in module.variables.items()} == {"w": 1, "count.calls": 10}


def test_a_variable_that_began_with_a_restored_value_goes_back_too(load):
    load(COUNTER + 'data.save("early"); count(); count(); save()')
    module = load(COUNTER + 'restore(); assert(count() == 3); data.restore("early")')
    assert int(module.count()) == 1


def test_a_variable_that_the_file_predates_is_not_called_missing(load):
    load(COUNTER + "save()")
    with pytest.raises(tensorlang.RunError, match=r"missing from the file: added\n"):
        load(COUNTER + "var added = 1\ncount(); restore()")
