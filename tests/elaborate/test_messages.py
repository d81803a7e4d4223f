"""Whole error messages."""

import pytest

import tensorlang


def message(text):
    with pytest.raises(tensorlang.Error) as caught:
        tensorlang.compile(text, backend="reference", path="model.tl")
    return str(caught.value).splitlines()


def test_a_shape_error_names_the_layer_as_its_user_does():
    text = """func Dense[inputs, outputs] {
  var w float32<inputs, outputs> = 0
  emit apply = func(x) { emit x @ w }
}
hidden = Dense[inputs: 128, outputs: 10]
func loss(x) { emit hidden(x) }
loss(ones(<32, 784>))"""
    assert message(text) == [
        "error: cannot multiply <32, 784> by <128, 10>: 784 is not 128",
        "  --> model.tl:3:31 in hidden",
        " 3 |   emit apply = func(x) { emit x @ w }",
        "   |                               ^^^^^",
        "  called from model.tl:6:21 in loss",
        "  called from model.tl:7:1",
        "  help: the left side's last axis must have size 128; `*` multiplies element by element",
    ]


def test_an_error_in_the_library_points_at_the_call():
    assert message("y = ones(<6>).reshaped(to: <4, -1>)") == [
        "error: cannot reshape <6> to <4, -1>: 6 elements do not divide by 4",
        "  --> model.tl:1:5",
        " 1 | y = ones(<6>).reshaped(to: <4, -1>)",
        "   |     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^",
        "  help: the other sizes must divide the number of elements",
    ]


def test_a_name_from_another_module_is_suggested():
    assert message("relu(1)") == [
        "error: unknown name `relu`",
        "  --> model.tl:1:1",
        " 1 | relu(1)",
        "   | ^^^^",
        "  help: write `nn.relu`",
    ]
