"""CSV files as people and spreadsheets save them."""

import numpy as np
import pytest

from tensorlang.diagnostics import CompileError
from tensorlang.host.data.tables import csv, csv_matrix
from tensorlang.ir.types import float16, float32, float64, int64, uint8


@pytest.fixture
def read(tmp_path):
    def read(text, reader=csv, **options):
        (tmp_path / "a.csv").write_bytes(text.encode())
        found = reader(str(tmp_path / "a.csv"), **options)
        return {name: vector.tolist() for name, vector in found.items()} if reader is csv else found

    return read


@pytest.mark.parametrize(
    "text",
    [
        "t,x\n0.5,1234.5\n2,-3\n",
        "\ufefft,x\r\n0.5,1234.5\r\n2,-3",
        "t,x\r.5,1.2345E+03\r2.,-3\r",
        't, x\n "0.5", "1,234.50"\n2 ,\u22123\n',
        "t;x\n0,5;1.234,5\n2;-3\n",
        "t;x\n0,5;1\u202f234,5\n2;-3\n",
        't,x\n"0,5","1234,5"\n2,-3\n',
        "sep=|\nt|x\n0.5|1'234.5\n2|-3\n",
        "t\tx\n50%\t$1,234.50\n200%\t($3.00)\n",
        "Results,,,\n,,,\n,t,x,\n,0.5,1234.5,\n,,,\n,2,-3,\n\n",
        "# made by a logger, version 2\nt,x\n0.5,1234.5\n\uff12,-3\n",
    ],
)
def test_one_table_in_many_forms(read, text):
    assert read(text) == {"t": [0.5, 2], "x": [1234.5, -3]}


@pytest.mark.parametrize("top", ["", "Results,\n,\n"])
def test_without_a_header_no_row_is_lost(read, top):
    assert read(f"{top}1,2\n3,4\n") == {"column0": [1, 3], "column1": [2, 4]}


def test_choosing_columns_and_types(read):
    text = 'note,Kind,x,ok\n"a, b\nc",pear,9007199254740993,TRUE\n,Apple,NA,false\n'
    found = read(text, columns=["x", "kind", "ok"], classes=["kind"], dtype=int64, missing=-1)
    assert list(found.items()) == [("x", [9007199254740993, -1]), ("Kind", [1, 0]), ("ok", [1, 0])]


def test_matrix(read):
    matrix = read("0,1\n0.1,5\n", csv_matrix, header=True, dtype=float64)
    np.testing.assert_array_equal(matrix, np.array([[0.1, 5]]), strict=True)


def test_what_float32_may_round(read):
    found = read("x\n0.1\n16777216\n1700000000\n6.02214076e23\ninf\nNA", missing=-999999999)["x"]
    assert found == np.float32([0.1, 2**24, 1.7e9, 6.02214076e23, np.inf, -999999999]).tolist()
    assert [read("t\n1700000001", dtype=dtype)["t"] for dtype in (float32, float64)] == [[1.7e9], [1700000001]]


def test_naming_the_decimal_mark_settles_a_doubt(read):
    assert [read("a;b\n1.250;2", decimal=mark)["a"] for mark in ".,"] == [[1.25], [1250]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "holds no rows"),
        ("a,b\n", {}, "line 1: there are no rows below"),
        ("a;b\n1;2\n1.250;2", {}, 'line 3: "1.250" may have a decimal mark'),
        ("a;b\n1,5;2\n1.5;2", {}, r'(?s)line 3: "1.5".*decimal mark of this file is ","'),
        ("a,b\n\n1,\n2,3", {}, 'line 3: the cell in the column "b" has no value'),
        ("a,b\n1,2\n#DIV/0!,3", {}, 'line 3: "#DIV/0!" in the column "a" is not a number'),
        ("a,b\n1,2\n3", {}, "line 3: this row has 1 cell, but line 1 has 2"),
        ("a,b\n1,2\n3,4,5", {}, "line 3: this row has 3 cells"),
        ("a\n1,5\n2,5", {}, "line 2: this row has 2 cells"),
        ('a,b\n1,"2\n3,4', {}, "line 2: a quoted cell"),
        ("a,a\n1,2", {}, 'line 1: 2 columns are named "a"'),
        ("id,2020\n1,2", {}, "line 1: .* header or data"),
        ("0,1,2\n5,6,9", {}, "line 1: .* header or data"),
        ("k,x\np,1\nq,2\nTotal,3", {"columns": ["x"]}, 'line 4: the row "Total"'),
        ("k,x\ncat,1\nCat,2", {"classes": ["k"]}, 'line 3: "Cat" .* almost the same as "cat"'),
        ("length,b\n1,2", {"columns": ["lenght"]}, 'did you mean "length"'),
        ("a\n256", {"dtype": uint8}, "line 2: .* does not fit uint8"),
        ("a\n1.5", {"dtype": int64}, "line 2: .* does not fit int64"),
        ("a\ninf\n70000", {"dtype": float16}, "line 3: .* does not fit float16"),
        ("t\n1\n1700000001", {}, 'line 3: "1700000001" .* would become 1700000000 in float32'),
        ("t\n-1700000001.5", {"reader": csv_matrix}, "would become -1700000000"),
        ("t\n1.700000001e9\n1.700000002e9", {}, "line 2: .* would become"),
        ("a\n1", {"separator": "::"}, "`separator` must be one character"),
    ],
)
def test_faults_name_the_line_and_the_cause(read, text, options, message):
    with pytest.raises(CompileError, match=message):
        read(text, **options)
