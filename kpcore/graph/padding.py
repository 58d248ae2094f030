"""Turns a graph with free lengths into one of fixed sizes, which serves every length up to them.

Each free axis is padded at its end. The padding holds anything, so an operator that works along
such an axis first masks it, or picks its elements by their live positions. The live lengths reach
the graph as variables.

A reshape may join axes, as in (batch, steps, 8) to (batch * steps, 8). The padding then lies
between the live elements, so each axis has a layout: the lengths that it is made of.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from kpcore.errors import InputError
from kpcore.graph import movement
from kpcore.graph.lengths import Length, Lengths, common_factor, divided, extremes, has_free
from kpcore.graph.value import OPERATORS, Shape, Value, ancestry, apply, constant, live, variable

Layout: TypeAlias = tuple[int, ...]
MOST_PLACES = 1 << 23
"""Up to here, dividing positions in float32 gives their exact quotients."""


class Padded(NamedTuple):
    value: Value
    axes: tuple[Layout, ...]
    zeroed: Layout = ()
    """The layout of an axis whose padding is known to be zeros."""


class Padding:
    """For one set of sizes.

    Args:
        sizes: The room for each free length.
        exact: Those that fill their room, and so need no padding.
        limits: Room for sums of lengths, where the caller knows that less than the sum will do.
    """

    def __init__(
        self, sizes: Mapping[str, int], exact: Collection[str], limits: Mapping[int, int]
    ) -> None:
        self._sizes, self._fixed = sizes, Lengths({name: sizes[name] for name in exact})
        self._limits = {self._fixed[length]: most for length, most in limits.items()}
        self._done: dict[Value, Padded] = {}
        self._live = functools.cache(live)
        self._below = functools.cache(self._new_below)
        self._masked = functools.cache(self._new_masked)

    def of(self, outputs: Sequence[Value]) -> list[Value]:
        """The outputs, each with its live elements at the start of every axis."""
        for value in ancestry(outputs):
            if value not in self._done:
                self._done[value] = self._converted(value)
        found = (self._done[value] for value in outputs)
        return [self._plain(x, *range(len(x.axes))).value for x in found]

    def shape(self, shape: Shape) -> Shape:
        return tuple(self._room(layout) for layout in self._layouts(shape))

    def _converted(self, value: Value) -> Padded:
        inputs, axes = [self._done[item] for item in value.inputs], self._layouts(value.shape)
        if "length" in value.attributes:
            count = self._fixed[value.attributes["length"]]
            return Padded(self._positions(axes[0]) if axes else self._live(count), axes)
        attributes, sources = value.attributes, tuple(x.value for x in inputs)
        if not has_free(value.shape, *attributes.values()) and sources == value.inputs:
            return Padded(value, axes)
        if value.op == "variable":
            return Padded(variable(attributes["name"], self.shape(value.shape)), axes)
        attributes = self._fixed.attributes(attributes)
        if not has_free(*axes, *attributes.values(), *(x.axes for x in inputs)):
            return Padded(apply(value.op, *sources, **attributes), axes)
        rules: dict[str, Callable[..., Padded]] = {
            **dict.fromkeys(("stop_gradient", "dropout"), lambda _, __, x, **___: x),
            **dict.fromkeys(("conv2d", "conv2d_images"), self._convolve),
            **dict.fromkeys(("gru", "lstm"), self._scan),
            **dict.fromkeys(("sum", "max"), self._reduce),
            "map": self._map,
            "reshape": self._reshape,
            "transpose": self._transpose,
            "expand": self._expand,
            "slice": self._slice,
            "concatenate": self._concatenate,
            "gather": self._gather,
            "matmul": self._multiply,
        }
        if not (rule := rules.get(value.op) or rules.get(OPERATORS[value.op].kernel)):
            raise InputError(f"The operator {value.op} cannot be padded.")
        return rule(value.op, axes, *inputs, **attributes)

    # Each rule takes the operator's name, the plain layouts of its result, and its arguments.

    def _map(self, op: str, plain: Sequence[Layout], *inputs: Padded) -> Padded:
        axes = []
        for axis in range(-len(plain), 0):
            found = {x.axes[axis] for x in inputs if len(x.axes) >= -axis} - {()}
            if len(found) > 1:
                inputs = tuple(self._plain(x, axis) if len(x.axes) >= -axis else x for x in inputs)
            axes.append(found.pop() if len(found) == 1 else plain[axis])
        return Padded(apply(op, *(x.value for x in inputs)), tuple(axes))

    def _reduce(self, op: str, _: object, x: Padded, axes: Shape) -> Padded:
        for axis in axes:
            x = self._masked(x, axis, 0.0 if op == "sum" else -math.inf)
        left = tuple(() if axis in axes else layout for axis, layout in enumerate(x.axes))
        return Padded(apply(op, x.value, axes=axes), left)

    def _transpose(self, op: str, _: object, x: Padded, axes: Shape) -> Padded:
        return Padded(x.value.transpose(*axes), tuple(x.axes[axis] for axis in axes), x.zeroed)

    def _expand(self, op: str, plain: Sequence[Layout], x: Padded, shape: Shape) -> Padded:
        axes = tuple(own or new for own, new in zip(x.axes, plain, strict=True))
        return Padded(apply(op, x.value, shape=tuple(map(self._room, axes))), axes, x.zeroed)

    def _reshape(self, op: str, plain: Sequence[Layout], x: Padded, shape: Shape) -> Padded:
        if axes := _regrouped(_joined(x.axes), list(map(math.prod, plain))):
            return Padded(x.value.reshape(*map(self._room, axes)), axes, x.zeroed)
        # Only the axes in the middle change. Their elements must move.
        old, new = list(map(math.prod, x.axes)), list(map(math.prod, plain))
        first = _count_alike(old, new)
        kept = _count_alike(old[first:][::-1], new[first:][::-1])
        return self._laid_out(x, first, len(old) - kept, plain[first : len(new) - kept])

    def _slice(
        self, op: str, plain: Sequence[Layout], x: Padded, axis: int, start: int, **rest: int
    ) -> Padded:
        x, step = self._plain(x, axis), rest.get("step", 1)
        if isinstance(start, Length):
            value = _taken(x.value, axis, self._positions(plain[axis]) * step + self._live(start))
        else:
            stop = start + (self._room(plain[axis]) - 1) * step + 1
            value = _fitted(x.value, axis, max(stop, x.value.shape[axis]))
            value = apply(op, value, axis=axis, start=start, stop=stop, step=step)
        return Padded(value, _replaced(x.axes, axis, plain[axis]))

    def _concatenate(self, op: str, plain: Sequence[Layout], *parts: Padded, axis: int) -> Padded:
        parts = tuple(self._plain(x, *range(len(plain))) for x in parts)
        room, lengths = self._room(plain[axis]), [math.prod(x.axes[axis]) for x in parts]
        if not has_free(*lengths[:-1]):
            joined = apply(op, *(x.value for x in parts), axis=axis)
            return Padded(_fitted(joined, axis, room), tuple(plain))
        pieces, edges = [], itertools.pairwise(itertools.accumulate(lengths, initial=0))
        for x, (start, stop) in zip(parts, edges, strict=True):
            inside, value = self._below(stop, room), x.value
            if start == 0:
                value = _fitted(value, axis, room)
            else:
                inside = inside - self._below(start, room)
                if value.shape[axis] > 1:
                    value = _taken(value, axis, self._positions(plain[axis]) - self._live(start))
            pieces.append(apply("mask", value, _along(inside, axis, len(plain))))
        return Padded(functools.reduce(operator.add, pieces), tuple(plain), plain[axis])

    def _gather(self, op: str, _: object, table: Padded, indices: Padded) -> Padded:
        table = self._plain(table, 0)
        return Padded(apply(op, table.value, indices.value), indices.axes + table.axes[1:])

    def _multiply(self, op: str, plain: Sequence[Layout], a: Padded, b: Padded) -> Padded:
        for own, other in [(-1, -2), (0, 0)][: len(plain) - 1]:
            if a.axes[own] != b.axes[other]:
                a, b = self._plain(a, own), self._plain(b, other)
        # Zeros on one side would not do: the padding of the other may hold a NaN.
        left, right = self._masked(a, len(plain) - 1), self._masked(b, len(plain) - 2)
        return Padded(left.value @ right.value, (*a.axes[:-1], b.axes[-1]))

    def _convolve(
        self, op: str, plain: Sequence[Layout], x: Padded, filters: Padded, **steps: Shape
    ) -> Padded:
        x = self._masked(self._masked(self._plain(x, 2, 3), 2), 3)
        if "size" in steps:
            sides = zip(steps["size"], steps["stride"], x.axes[2:], strict=True)
            grown = (n + (self._room(own) - math.prod(own)) * stride for n, stride, own in sides)
            steps["size"] = tuple(grown)
        value = apply(op, x.value, filters.value, **steps)
        for axis in (2, 3):
            value = _fitted(value, axis, self._room(plain[axis]))
        return Padded(value, (x.axes[0], *plain[1:]))

    def _scan(self, op: str, plain: Sequence[Layout], *inputs: Padded) -> Padded:
        """The padded steps come last, so no live step sees them."""
        values = (self._plain(x, *range(len(x.axes))).value for x in inputs)
        return Padded(apply(op, *values), tuple(plain))

    def _layouts(self, shape: Shape) -> tuple[Layout, ...]:
        return tuple(map(_plain_layout, self._fixed.shape(shape)))

    def _room(self, layout: Layout) -> int:
        sizes = (self._limits.get(n) or max(extremes(n, self._sizes)[1], 1) for n in layout)
        return math.prod(sizes)

    def _positions(self, layout: Layout) -> Value:
        return constant(np.arange(_few_enough(self._room(layout))))

    def _new_below(self, length: int, room: int) -> Value:
        """1 at each position before `length`, and 0 at the rest."""
        return apply("greater", self._live(length), np.arange(_few_enough(room)))

    def _new_masked(self, x: Padded, axis: int, fill: float = 0.0) -> Padded:
        layout = x.axes[axis]
        if not has_free(layout):
            return x
        if not fill and layout == x.zeroed and _joined(x.axes).count(layout[0]) == 1:
            return x
        each = [self._below(n, self._room((n,))) for n in layout]
        inside = functools.reduce(lambda a, b: (a.reshape(-1, 1) * b).reshape(-1), each)
        inside = _along(inside, axis, len(x.axes))
        value = apply("mask", x.value, inside)
        return Padded(value + apply("mask", fill, 1.0 - inside) if fill else value, x.axes)

    def _plain(self, x: Padded, *axes: int) -> Padded:
        """With no padding between the live elements of these axes."""
        for axis in (axis % len(x.axes) for axis in axes):
            if x.axes[axis] != (plain := _plain_layout(math.prod(x.axes[axis]))):
                x = self._laid_out(x, axis, axis + 1, [plain])
        return x

    def _laid_out(self, x: Padded, first: int, end: int, axes: Sequence[Layout]) -> Padded:
        """With other axes in place of those from `first` up to `end`, and the same elements."""
        # The place that each new element would have with no padding, and then its old place.
        place = constant([0])
        for n in _joined(axes):
            place = (place.reshape(-1, 1) * self._live(n) + self._positions((n,))).reshape(-1)
        source, stride = constant(0), 1
        for n in reversed(_joined(x.axes[first:end])[1:]):
            outer = apply("floor", apply("quotient", place, self._live(n)))
            source += (place - outer * self._live(n)) * stride
            place, stride = outer, stride * self._room((n,))
        _few_enough(place.size)
        shape = x.value.shape
        flat = x.value.reshape(*shape[:first], math.prod(shape[first:end]), *shape[end:])
        axes = (*x.axes[:first], *axes, *x.axes[end:])
        moved = _taken(flat, first, source + place * stride)
        return Padded(moved.reshape(*map(self._room, axes)), axes)


def _plain_layout(length: int) -> Layout:
    """A free length and then a number, since the padding of (steps, 4) is all at its end."""
    number = common_factor(length) or 1
    return tuple(n for n in (length // number, number) if n != 1)


def _joined(axes: Iterable[Layout]) -> list[int]:
    """Their lengths in one list, in which neighbouring numbers are multiplied."""
    found: list[int] = []
    for is_free, run in itertools.groupby(itertools.chain(*axes), has_free):
        lengths = list(run)
        found += lengths if is_free else [math.prod(lengths)]
    return found


def _regrouped(lengths: list[int], shape: Sequence[int]) -> tuple[Layout, ...] | None:
    """These lengths shared out among the axes of `shape`. None if one would have to be cut."""
    axes = []
    for left in shape:
        layout = []
        while left != 1:
            first = lengths.pop(0)
            if not has_free(first, left) and first > left and first % left == 0:
                lengths.insert(0, first // left)
                first = left
            if (rest := divided(left, first)) is None:
                return None
            layout.append(first)
            left = rest
        axes.append(tuple(layout))
    return tuple(axes)


def _count_alike(a: Sequence[int], b: Sequence[int]) -> int:
    return len(list(itertools.takewhile(bool, map(operator.eq, a, b))))


def _replaced(axes: tuple[Layout, ...], axis: int, layout: Layout) -> tuple[Layout, ...]:
    return (*axes[:axis], layout, *axes[axis + 1 :])


def _along(vector: Value, axis: int, rank: int) -> Value:
    return vector if axis == rank - 1 else vector.reshape(-1, *(1,) * (rank - axis - 1))


def _fitted(x: Value, axis: int, size: int) -> Value:
    if x.shape[axis] > size:
        return apply("slice", x, axis=axis, start=0, stop=size)
    return movement.padded(x, axis, 0, size - x.shape[axis])


def _taken(x: Value, axis: int, places: Value) -> Value:
    """The elements at these places along an axis. A place outside it gives any element."""
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    rows = _few_enough(math.prod(before) * length)
    if rows > length:
        places = places + np.arange(0, rows, length)[:, None]
    taken = apply("gather", x.reshape(rows, math.prod(after)), places)
    return taken.reshape(*before, places.shape[-1], *after)


def _few_enough(count: int) -> int:
    if count > MOST_PLACES:
        raise InputError(f"A free axis has {count:,} places, beyond the limit of {MOST_PLACES:,}.")
    return count
