"""Where a tensor lies in the arena. Offsets and strides count floats."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kpcore.graph.value import Shape


@dataclass(eq=False)
class Block:
    """A run of floats. A temporary one gets its offset when the program is scheduled."""

    size: int
    offset: int | None = None


@dataclass(frozen=True)
class View:
    block: Block
    shape: Shape
    strides: Shape
    start: int = 0

    @classmethod
    def dense(cls, shape: Shape, block: Block | None = None, start: int = 0) -> View:
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(block or Block(math.prod(shape)), shape, strides, start)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def offset(self) -> int:
        assert self.block.offset is not None
        return self.block.offset + self.start

    @property
    def span(self) -> tuple[int, int]:
        """The bytes from its first element to the end of its last."""
        reach = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        return 4 * self.offset, 4 * (self.offset + reach + 1)

    @property
    def is_dense(self) -> bool:
        return collapse(self.shape, [self])[1][0] in ((), (1,))

    @property
    def is_turned(self) -> bool:
        """Whether a matrix's columns, rather than its rows, are runs in memory."""
        return self.shape[-1] > 1 and self.strides[-1] != 1

    def is_aligned(self, *steps: int) -> bool:
        """Whether its start and all these steps fall on vec4s, so a kernel can load four floats."""
        return not any(number % 4 for number in (self.start, self.block.offset or 0, *steps))

    def split(self, shapes: Mapping[str, Shape]) -> dict[str, View]:
        """Tensors that lie one after another in this vector, which must have its place."""
        views, offset = {}, self.offset
        for name, shape in shapes.items():
            views[name] = View.dense(shape, Block(math.prod(shape), offset))
            offset += math.prod(shape)
        return views

    def expand(self, shape: Shape) -> View:
        kept = (0 if n == 1 else s for n, s in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(0,) * (len(shape) - len(self.shape)) + (*kept,))

    def transpose(self, axes: Sequence[int]) -> View:
        shape, strides = (tuple(old[axis] for axis in axes) for old in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def slice(self, axis: int, start: int, stop: int, step: int = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis] = len(range(start, stop, step))
        strides[axis] *= step if shape[axis] > 1 else 1
        first = self.start + start * self.strides[axis]
        return View(self.block, tuple(shape), tuple(strides), first)

    def as_shape(self, shape: Shape) -> View:
        """The same floats in another shape. The view must be dense."""
        return View.dense(shape, self.block, self.start)

    def reshape(self, shape: Shape) -> View | None:
        """None if that needs a copy."""
        lengths, (steps,) = collapse(self.shape, [self])
        runs, strides = list(zip(lengths, steps, strict=True)), []
        left, step = 1, 0
        for length in reversed(shape):
            if left == 1 and length > 1:
                left, step = runs.pop()
            if left % length:
                return None
            strides.append(step)
            left, step = left // length, step * length
        return replace(self, shape=shape, strides=tuple(reversed(strides)))


def collapse(shape: Shape, views: Sequence[View]) -> tuple[Shape, list[Shape]]:
    """The fewest axes that walk all the views in order, and each view's strides along them."""
    lengths: list[int] = []
    columns: list[list[int]] = []
    for axis, length in enumerate(shape):
        if length == 1:
            continue
        strides = [view.strides[axis] for view in views]
        if columns and columns[-1] == [stride * length for stride in strides]:
            lengths[-1] *= length
            columns[-1] = strides
        else:
            lengths.append(length)
            columns.append(strides)
    return tuple(lengths), [tuple(column[i] for column in columns) for i in range(len(views))]
