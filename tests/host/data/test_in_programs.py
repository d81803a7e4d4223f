"""What readers promise across a whole program: data stays as it was read, and a class keeps its number."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save

import tensorlang

WRITERS = {
    'data.npy("a.npy")': lambda x: np.save("a.npy", x),
    'data.npz("a.npz"):x': lambda x: np.savez("a.npz", x=x),
    'data.safetensors("a.bin"):x': lambda x: Path("a.bin").write_bytes(save({"x": x})),
}
ONES = np.ones(5 << 20, np.uint8)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reading(reader, **settings):
    WRITERS[reader](ONES)
    return tensorlang.compile(f"x = {reader}\nfunc at(i) {{ emit x[i] }}", **settings)


@pytest.mark.parametrize("reader", WRITERS)
def test_rewriting_a_file_changes_nothing(reader):
    m = reading(reader)
    for new in ONES * 2, ONES[:1]:
        WRITERS[reader](new)
        assert int(m.at(-1)) == 1


@pytest.mark.parametrize("reader", list(WRITERS)[:2])
def test_a_mapped_file_that_changes_is_an_error(reader, backend, monkeypatch):
    monkeypatch.setattr("tensorlang.host.data.arrays._MOST_READ", 1000)
    m = reading(reader, backend=backend)
    assert int(m.at(-1)) == 1
    for new in ONES * 2, ONES[:1]:
        WRITERS[reader](new)
        for position in np.int32(-1), np.int64(-1):  # compiled already, and not yet
            with pytest.raises(tensorlang.RunError, match=r"a\.np. has changed since the program read it"):
                m.at(position)


def test_a_mapped_file_may_be_replaced(monkeypatch):
    monkeypatch.setattr("tensorlang.host.data.arrays._MOST_READ", 1000)
    m = reading('data.npy("a.npy")')
    np.save("b.npy", ONES[:1] * 2)
    os.replace("b.npy", "a.npy")
    assert int(m.at(-1)) == 1


def as_table(name, words):
    Path(name).write_text("\n".join(["kind,x", *(f"{word},1" for word in words)]))
    return lambda names=None: (
        f'data.csv("{name}", classes: ' + (f'{{{{"kind", {names}}}}}' if names else '{"kind"}') + "):kind"
    )


def as_folder(name, words):
    for word in words:
        Path(name, word).mkdir(parents=True)
        Image.new("L", (1, 1)).save(Path(name, word, "a.png"))
    return lambda names=None: f'data.images("{name}"{f", classes: {names}" if names else ""}):labels'


@pytest.mark.parametrize("make", [as_table, as_folder])
def test_a_class_has_one_number_in_a_program(make):
    train, test = make("train", ["cat", "dog", "fox"]), make("test", ["cat", "fox"])
    names = '{"cat", "dog", "fox"}'
    for first in train(), train(names):
        with pytest.raises(tensorlang.CompileError, match='class 1 is "fox" in test, but "dog" in train') as caught:
            tensorlang.compile(f"a = {first}; b = {test()}")
        assert names in str(caught.value)
    m = tensorlang.compile(f"a = {train()}; b = {test(names)}")
    assert (m.a.tolist(), m.b.tolist()) == ([0, 1, 2], [0, 2])
    assert tensorlang.compile(f"b = {test()}").b.tolist() == [0, 1]  # another program knows nothing of that one


@pytest.mark.parametrize("make", [as_table, as_folder])
def test_classes_that_do_not_contradict_need_no_list(make):
    reads = [make("a", ["cat", "dog", "fox"]), make("b", ["cat", "dog"]), make("c", ["oak", "yew"])]
    m = tensorlang.compile("\n".join(f"{name} = {read()}" for name, read in zip("abc", reads)))
    assert m.b.tolist() == m.c.tolist() == [0, 1]


@pytest.mark.parametrize("make", [as_table, as_folder])
def test_a_list_of_classes_is_whole_and_distinct(make):
    read = make("a", ["cat", "dog"])
    assert tensorlang.compile("x = " + read('{"dog", "cat"}')).x.tolist() == [1, 0]
    for names, message in ('{"cat"}', "dog.* is not among `classes`"), ('{"cat", "dog", "cat"}', "distinct"):
        with pytest.raises(tensorlang.CompileError, match=message):
            tensorlang.compile("x = " + read(names))
