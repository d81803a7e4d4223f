"""Functions that are printed above a program that needs them, for primitives that the library does not expose."""

from __future__ import annotations

import re

STREAM_STEP = 11400714819323198485
_TEXT = """
// The chain rule's product: a zero gradient gives zero, even against NaN or infinity.
func chainMul(g, x) { emit where(g == 0, 0, g * x) }

// The chain rule's quotient: a zero gradient gives zero, even over zero.
func chainDiv(g, x) { emit where(g == 0, 0, g / x) }

func checked(value, ok, message...) {
  assert(ok, message...)
  emit value
}

// The random stream after one more draw.
func advanced(stream) { emit stream + 11400714819323198485 }

func mixBits(z) {
  z = bitwiseXor(z, shiftRight(z, 30)) * 13787848793156543929
  z = bitwiseXor(z, shiftRight(z, 27)) * 10723151780598845931
  emit bitwiseXor(z, shiftRight(z, 31))
}

// A draw is a hash of the random stream and of each element's position.
func randomBits(stream, shape) {
  keys = mixBits(stream).reshaped(to: stream.shape + for size in shape { yield 1 })
  positions = uint64(range(zeros(shape).scalarCount, int64)).reshaped(to: shape)
  emit mixBits(keys + (positions + 1) * 11400714819323198485)
}

// Each result so far of combining along the last axis.
func running[f](x) {
  rows = x.movingAxis(-1, to: 0)
  r = for i in 0..rows.shape[0]; total = rows[0] {
    emit total = f(total, rows[i])
    yield totals = total
  }
  emit r:totals.movingAxis(0, to: -1)
}

// Every window of `x`, as <batch, places..., taps..., channels>.
func windows(x, size, strides, dilations, padding) {
  r = for axis, taps in size; y = pad(x, {0} + padding + {0}) {
    at = 2 * axis + 1
    count = floorDiv(y.shape[at] - (taps - 1) * dilations[axis] - 1, strides[axis]) + 1
    positions = range(count).expanded(at: 1) * strides[axis] + range(taps) * dilations[axis]
    emit y = y.gathered(at: positions, alongAxis: at)
    yield places = at
    yield within = at + 1
  }
  emit r:y.transposed(permutation: {0} + r:places + r:within + {2 * size.count + 1})
}

// A convolution over any number of axes.
func convolution(x, w, strides, dilations, padding, groups = 1) {
  patches = windows(x, w.shape[..-2], strides, dilations, padding)
  rows = patches.reshaped(to: patches.shape[..x.rank - 1] + <-1, groups, w.shape[-2]>)
  y = einsum("...tgc,tcgd->...gd", rows, w.reshaped(to: <-1, w.shape[-2], groups, w.shape[-1] / groups>))
  emit y.reshaped(to: y.shape[..-2] + w.shape[-1..])
}

// The gradient of `f` by its first input, which has this shape, given the gradient `g` of its output.
func inputGradient[f](g, shape, rest...) {
  emit vjp[func(x) { emit f(x, rest...) }](zeros(shape, g.dtype), g):grad
}

// The gradient of the convolution `f` by its kernel, which has this shape, given the gradient `g` of its output.
func kernelGradient[f](g, shape, x, rest...) {
  emit vjp[func(w) { emit f(x, w, rest...) }](zeros(shape, g.dtype), g):grad
}
"""
HELPERS = {re.findall(r"(?m)^func (\w+)", text)[0]: text for text in _TEXT.strip().split("\n\n")}


def used_in(text: str) -> list[str]:
    """The helpers that some code calls, and those that they call. Each calls only those above it."""
    found: list[str] = []
    for name, definition in reversed(HELPERS.items()):
        if re.search(rf"(?<![\w.]){name}[(\[\]]", "\n".join([text, *found])):
            found.insert(0, definition)
    return found
