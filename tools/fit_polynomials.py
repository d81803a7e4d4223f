"""Fit the polynomials of the native back end's functions, and write them to `maths/coefficients.py`.

Run it with no arguments. Each polynomial is the shortest whose weighted error is within a tolerance.
The weight turns an error of the polynomial into the relative error of the function that uses it.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from itertools import count, groupby
from pathlib import Path
from typing import NamedTuple

import mpmath as mp
from mpmath import mpf

OUTPUT = Path(__file__).parents[1] / "src/tensorlang/backends/native/maths/coefficients.py"
PRECISIONS = {32: 24, 64: 53}
SAMPLES = 400


class Fit(NamedTuple):
    name: str
    meaning: str
    function: Callable[[mpf], mpf]
    weight: Callable[[mpf], mpf]
    interval: tuple[float, float]
    tolerance: float = 0.35
    """In units of 2^-precision, which is between half an ulp and one."""


def series(
    name: str, meaning: str, whole: Callable[[mpf], mpf], head: list[mpf], *interval: float, tolerance: float = 0.35
) -> Fit:
    """Fit what follows the first terms, `head`, of the power series of `whole`."""
    return Fit(
        name,
        meaning,
        lambda x: (whole(x) - evaluate(head, x)) / x ** len(head),
        lambda x: abs(x ** len(head) / whole(x)),
        (interval[0], interval[1]),
        tolerance,
    )


def over_root(function: Callable[[mpf], mpf]) -> Callable[[mpf], mpf]:
    """An odd function divided by its argument, as a function of the argument's square."""
    return lambda s: function(mp.sqrt(s)) / mp.sqrt(s)


def fits(bits: int) -> Iterator[Fit]:
    single = bits == 32
    half_step = 0.3467  # ln(2) / 2, and the error in choosing a multiple of it
    near = half_step / table_size(bits) * 1.002
    atanh = over_root(lambda r: 2 * mp.atanh(r))

    def coth(s: mpf) -> mpf:
        return 1 / over_root(mp.tanh)(s)

    yield series("EXP", "exp(r) = 1 + r P(r)", mp.exp, [1], -half_step, half_step, tolerance=1.7 if single else 0.35)
    yield series("EXP_NEAR", "The same, between entries of POWERS_OF_TWO", mp.exp, [1], -near, near, tolerance=1)
    yield series("EXPM1", "expm1(r) = r + r^2 P(r)", mp.expm1, [0, 1], -half_step, half_step)
    yield series("COTH", "r / tanh(r) = 1 + r^2 P(r^2)", coth, [1], 0, (half_step / 2) ** 2)
    yield series("LOG", "2 atanh(s) = 2 s + s^3 P(s^2)", atanh, [2], 0, 0.04)
    yield series("SIN", "sin(r) = r + r^3 P(r^2)", over_root(mp.sin), [1], 0, 1.58**2)
    yield series("ATAN", "atan(t) = t + t^3 P(t^2)", over_root(mp.atan), [1], 0, 1)
    erf = over_root(mp.erf)
    yield Fit("ERF", "erf(x) = x + x P(x^2)", lambda s: erf(s) - 1, lambda s: 1 / erf(s), (0, 1), 0.7)
    least_weight = mpf(2) ** (4 - PRECISIONS[bits])
    yield Fit(
        "ERFC",
        "erfc(1 + t) = exp(P(t))",
        lambda t: mp.log(mp.erfc(1 + t)),
        lambda t: mp.erfc(1 + t) + least_weight,
        (0, 3 if single else 5),
    )
    if single:
        yield series("COTH_WIDE", "As COTH, between entries of TANH_OF_HALVES", coth, [1], 0, 1 / 16, tolerance=0.5)
    else:
        meaning = "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)"
        yield series("LOG_TAIL", meaning, atanh, [2, mpf(2) / 3], 0, 0.04, tolerance=2**-11)


def table_size(bits: int) -> int:
    """What two AVX-512 registers hold."""
    return 1024 // bits


def evaluate(coefficients: list[mpf], x: mpf) -> mpf:
    return mp.fsum(c * x**power for power, c in enumerate(coefficients))


def rounded(x: mpf, precision: int) -> mpf:
    with mp.workprec(precision):
        return +x


def remez(points: list[tuple[mpf, mpf, mpf]], powers: range) -> list[mpf]:
    """The coefficients of `powers` that make the greatest weighted error over (x, y, weight) least."""
    size = len(powers) + 1
    chosen = [(2 * i + 1) * len(points) // (2 * size + 1) for i in range(size)]
    for _ in range(30):
        rows = [[points[i][0] ** p for p in powers] + [(-1) ** k / points[i][2]] for k, i in enumerate(chosen)]
        *solution, level = mp.lu_solve(mp.matrix(rows), mp.matrix([points[i][1] for i in chosen]))
        errors = [(y - x**powers.start * evaluate(solution, x)) * w for x, y, w in points]
        runs = groupby(range(len(points)), key=lambda i: errors[i] > 0)
        chosen = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
        while len(chosen) > size:
            chosen.pop(0 if abs(errors[chosen[0]]) < abs(errors[chosen[-1]]) else -1)
        if len(chosen) < size or max(map(abs, errors)) < 1.01 * abs(level):
            break
    return solution


def solve(fit: Fit, precision: int) -> tuple[list[mpf], mpf]:
    low, high = map(mpf, fit.interval)
    nodes = [low + (high - low) * (1 - mp.cospi(mpf(2 * i + 1) / (2 * SAMPLES))) / 2 for i in range(SAMPLES)]
    points = [(x, fit.function(x), fit.weight(x)) for x in nodes]

    def error(coefficients: list[mpf]) -> mpf:
        return max(abs(y - evaluate(coefficients, x)) * w for x, y, w in points) * 2**precision

    best = next(found for n in count(1) if error(found := remez(points, range(n))) < fit.tolerance)
    fixed: list[mpf] = []
    for power in range(len(best)):
        # Refit after each rounding, so that later terms make up for it. The exchange needs x^power to keep its sign.
        if low >= 0:
            best[power:] = remez([(x, y - evaluate(fixed, x), w) for x, y, w in points], range(power, len(best)))
        fixed.append(rounded(best[power], precision))
    return fixed, error(fixed)


def pieces(x: mpf, widths: list[int]) -> list[mpf]:
    """Positive numbers with so many significant bits each, that add up to nearly `x`."""
    found = []
    for width in widths:
        mantissa, exponent = mp.frexp(x - sum(found))
        found.append(mp.ldexp(mp.floor(mp.ldexp(mantissa, width)), exponent - width))
    return found


def tables(bits: int) -> Iterator[tuple[str, str, list[mpf]]]:
    precision, size = PRECISIONS[bits], table_size(bits)
    for fit in fits(bits):
        coefficients, error = solve(fit, precision)
        print(f"{fit.name} float{bits}: {len(coefficients)} terms, error {float(error):.3g} * 2^-{precision}")
        if fit.name == "SIN":
            # Move the peak by half an ulp: down in float32, so that it never rounds to more than 1 and needs
            # no clamp, and up in float64, so that cos(0) is 1.
            move = -(2**-25) if bits == 32 else 2**-54
            coefficients[-1] = rounded(coefficients[-1] + move / (mp.pi / 2) ** (2 * len(coefficients) + 1), precision)
        yield fit.name, fit.meaning, coefficients
    yield "LN2", "ln(2) in pieces; the first times an exponent is exact", pieces(mp.ln2, [precision - 11, precision])
    yield "PI", "pi in pieces", pieces(mp.pi, [precision] * 3)
    short = [precision // 2] * (4 if bits == 32 else 3)
    yield "PI_SHORT", "pi in pieces whose products need no fused multiply-add", pieces(mp.pi, [*short, precision])
    yield "POWERS_OF_TWO", "2^(i / length)", [rounded(2 ** (mpf(i) / size), precision) for i in range(size)]
    if bits == 32:
        yield "TANH_OF_HALVES", "tanh(i / 2)", [rounded(mp.tanh(mpf(i) / 2), precision) for i in range(size)]


def main() -> None:
    mp.mp.prec = 256
    entries: dict[tuple[str, str], list[str]] = {}
    for bits in PRECISIONS:
        for name, meaning, numbers in tables(bits):
            text = textwrap.fill(", ".join(repr(float(x)) for x in numbers) + ",", 112)
            entries.setdefault((name, meaning), []).append(f"    {bits}: (\n{textwrap.indent(text, ' ' * 8)}\n    ),")
    lines = [
        '"""Polynomials, lowest power first, and constants, by width of float. Written by tools/fit_polynomials.py."""',
        "\n# fmt: off",
    ]
    for (name, meaning), rows in entries.items():
        lines += [f"\n# {meaning}", f"{name}: dict[int, tuple[float, ...]] = {{", *rows, "}"]
    with mp.workprec(1300):
        digits = f"{int(mp.floor(mp.ldexp(1 / mp.pi, 1159))):x}"
    lines += ["\n# floor(2^1159 / pi)", "INVERSE_PI = int(", *(f'    "{row}"' for row in textwrap.wrap(digits, 100))]
    lines += ["    , 16)", "\n# floor(2^62 pi)", f"FIXED_PI = 0x{int(mp.floor(mp.ldexp(mp.pi, 62))):X}", ""]
    OUTPUT.write_text("\n".join(lines).replace('"\n    , 16)', '",\n    16,\n)'))


if __name__ == "__main__":
    main()
