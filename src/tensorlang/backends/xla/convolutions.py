"""A convolution and its two gradients, each with channels last.

On a CPU, XLA has quick code for that layout only. It converts other layouts, but not inside a loop or a branch, where
it runs them one multiplication at a time.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorlang.backends.xla.library import Tensor, jnp, lax
from tensorlang.ir.ops.windows import Window


class Convolution(NamedTuple):
    window: Window
    groups: int
    precision: Any

    def output(self, image: Tensor, kernel: Tensor) -> Tensor:
        w = self.window
        return self._convolve(image, kernel, w.strides, w.padding, None, w.dilations)

    def input(self, kernel: Tensor, gradient: Tensor) -> Tensor:
        """The gradient, spread out by the strides, meets the kernel turned around."""
        w = self.window
        grouped = jnp.flip(kernel, range(len(w.taps))).reshape(*kernel.shape[:-1], self.groups, -1)
        turned = grouped.swapaxes(-1, -3).reshape(*w.taps, grouped.shape[-1], -1)
        padding = [(reach - 1 - low, size + low - span) for size, low, reach, span in self._extents()]
        return self._convolve(gradient, turned, (1,) * len(w.taps), padding, w.strides, w.dilations)

    def kernel(self, image: Tensor, gradient: Tensor) -> Tensor:
        """The gradient slides over the image, with the batch in the place of the channels."""
        w = self.window
        grouped = image.reshape(*image.shape[:-1], self.groups, -1).swapaxes(0, -1)
        swapped = grouped.reshape(*grouped.shape[:-2], -1)
        padding = [(low, reach + span - 1 - size - low) for size, low, reach, span in self._extents()]
        found = self._convolve(swapped, jnp.moveaxis(gradient, 0, -2), w.dilations, padding, None, w.strides)
        return jnp.moveaxis(found, 0, -2)

    def _extents(self) -> list[tuple[int, int, int, int]]:
        """For each axis: the image's size, the padding before it, and how far the taps and the places reach."""
        w = self.window
        along = zip(w.space, w.padding, w.taps, w.dilations, w.places, w.strides)
        return [(size, low, (taps - 1) * d + 1, (places - 1) * s + 1) for size, (low, _), taps, d, places, s in along]

    def _convolve(self, x: Tensor, y: Tensor, strides: Sequence[int], padding: Any, *dilations: Any) -> Tensor:
        last = x.ndim - 1
        images = (0, last, *range(1, last))
        numbers = lax.ConvDimensionNumbers(images, (last, last - 1, *range(last - 1)), images)
        return lax.conv_general_dilated(x, y, strides, padding, *dilations, numbers, self.groups, 1, self.precision)
