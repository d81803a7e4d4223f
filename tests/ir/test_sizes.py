"""Polynomial sizes agree with integer arithmetic."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tensorlang.ir.sizes import exact_quotient, named_size, substitute_sizes

n, m = named_size("n"), named_size("m")
SIZES = st.recursive(
    st.integers(-3, 5) | st.sampled_from([n, m]),
    lambda sizes: st.builds(lambda a, b, plus: a + b if plus else a * b, sizes, sizes, st.booleans()),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None)
@given(SIZES, SIZES)
def test_arithmetic(a, b):
    def value(size):
        return substitute_sizes(size, {"n": 7, "m": 11})

    assert (value(a + b), value(a - b), value(a * b)) == (value(a) + value(b), value(a) - value(b), value(a) * value(b))
    assert (a + b, a * b) == (b + a, b * a)
    assert exact_quotient(a * b, b) == (None if b == 0 else a)


def test_normal_form():
    assert (n + 1) * (n - 1) - n * n == -1
    assert str(2 * m * n - n + 3) == "2 * m * n - n + 3"
    assert exact_quotient(n, 2) is exact_quotient(n + 1, n) is exact_quotient(n, m) is None
