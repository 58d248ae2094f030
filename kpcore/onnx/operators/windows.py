"""How the window of a convolution or a pooling moves along each axis."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Literal, NamedTuple

from kpcore.errors import InputError
from kpcore.graph.lengths import usually_at_least
from kpcore.onnx.operators.limits import WIDEST_WINDOW, require_count
from kpcore.onnx.operators.tensor import Tensor, op

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
Ints = Sequence[int]


class Window(NamedTuple):
    """How a window moves along one axis."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        return self.dilation * (self.size - 1) + 1

    def stops(self, length: int, ceil: int = 0) -> int:
        room = length + self.before + self.after - self.reach
        count = (-(-room // self.stride) if ceil else room // self.stride) + 1
        # Rounding up never adds a window that starts beyond the data.
        count -= bool(ceil) and (count - 1) * self.stride >= length + self.before
        if not usually_at_least(count, 1):
            raise InputError(
                f"An axis of length {length} is shorter than a window of {self.reach}."
            )
        return count

    def padding(self, total: int, auto_pad: AutoPad) -> Window:
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        return self._replace(before=before, after=total - before)


def windows_of(
    x: Tensor, sizes: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: AutoPad = "NOTSET"
) -> list[Window]:
    count = len(sizes)
    if x.rank != count + 2:
        raise InputError(f"It takes a batch, channels and {count} more axes, not shape {x.shape}.")
    ones, pads = [1] * count, pads if pads and auto_pad == "NOTSET" else [0] * 2 * count
    columns = sizes, strides or ones, dilations or ones, pads[:count], pads[count:]
    windows = [Window(*row) for row in zip(*columns, strict=True)]
    if min(min(window[:3]) for window in windows) < 1:
        raise InputError("Its window's sizes, strides and dilations must be 1 or more.")
    if not auto_pad.startswith("SAME"):
        return windows
    return [
        w.padding(max((n - 1) // w.stride * w.stride + w.reach - n, 0), auto_pad)
        for w, n in zip(windows, x.shape[2:], strict=True)
    ]


def by_channel(vector: Tensor, x: Tensor) -> Tensor:
    return vector.reshape(-1, *(1,) * (x.rank - 2))


def tap(x: Tensor, axis: int, count: int, window: Window, index: int) -> Tensor:
    """The element at `index` of each window."""
    start = index * window.dilation
    return x.slice(axis, start, start + (count - 1) * window.stride + 1, window.stride)


def slid(name: str, x: Tensor, axis: int, count: int, window: Window) -> Tensor:
    """Each window's elements along one axis, joined by a binary operator."""
    require_narrow(window.size)
    taps = (tap(x, axis, count, window, index) for index in range(window.size))
    return functools.reduce(lambda a, b: op(name, a, b), taps)


def require_narrow(size: int) -> None:
    require_count(size, "elements in its window", WIDEST_WINDOW)
