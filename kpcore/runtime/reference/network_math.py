"""Twins of the kernels that compute a graph. The arithmetic is the operator table's."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from kpcore.compiler.format import Dispatch
from kpcore.compiler.network.chain import CONSTANTS, FIRST_STEP, LITERAL, MOST_STEPS, UNARY
from kpcore.compiler.network.operands import GEOMETRY
from kpcore.graph.convolving import Steps
from kpcore.graph.value import OPERATORS, Array

Work = Callable[[], object]
"""A dispatch that is decoded, and holds views of its buffers."""

_Step = tuple[Callable[..., Array], int, int, int]
"""A function, the registers of its operands, and that of its result."""

_REFERENCES = {(entry.kernel, entry.code): entry.reference for entry in OPERATORS.values()}


def floats(arena: Array, offset: int, *shape: int) -> Array:
    return np.ndarray(shape, np.float32, arena, 4 * offset)


def strided(arena: Array, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Array:
    return np.ndarray(shape, np.float32, arena, 4 * offset, [4 * stride for stride in strides])


class Chain:
    def __init__(
        self,
        dispatch: Dispatch,
        arena: Array,
        count: int,
        more: Mapping[int, Callable[..., Array]] | None = None,
        prefix: str = "",
    ) -> None:
        """`more` has the functions of any codes that are not elementwise. A dispatch's second
        chain has a `prefix` on its constants."""
        given = {name: dispatch.constants[prefix + name] for name in CONSTANTS}
        inner = [given[f"LENGTH{axis}"] for axis in range(given["RANK"] - 1)]
        self.shape = (count // math.prod(inner), *inner[::-1])
        self._result = given["RESULT"]
        self._registers: list[Any] = [None] * (FIRST_STEP + MOST_STEPS)
        for index, start in enumerate(dispatch.push[-16 if prefix else -8 :][: given["OPERANDS"]]):
            strides = [given[f"STRIDE{index}_{axis}"] for axis in range(len(self.shape))]
            self._registers[1 + index] = strided(arena, start, self.shape, strides[::-1])
        self._kept = given["KEPT"] - 1
        if given["KEPT"]:
            self._kept_in = floats(arena, dispatch.push[-3], *self.shape)
        self._steps: list[_Step] = []
        for index, place in enumerate(range(FIRST_STEP, self._result + 1)):
            step, literal = given[f"STEP{index}"], given[f"LITERAL{index}"]
            if step == LITERAL:
                self._registers[place] = np.array(literal, np.uint32).view(np.float32)
            else:
                function = (more or {}).get(step & 255) or _REFERENCES["map", step & 255]
                self._steps.append((function, step >> 8 & 255, step >> 16, place))

    def __call__(self, own: Array | None = None) -> Array:
        """It has `shape`, unless it is made of literals alone."""
        known = self._run(own, self._steps)
        if self._kept >= 0:
            self._kept_in[:] = known[self._kept]
        return known[self._result]  # type: ignore[no-any-return]

    def writer(self, out: Array) -> Callable[[Array | None], object]:
        """A function that computes it into `out`, which has its shape. A copy is often spared."""
        if self._kept >= 0 or not (self._steps and isinstance(self._steps[-1][0], np.ufunc)):
            return lambda own: np.copyto(out, self(own))
        *earlier, (operate, first, second, _) = self._steps

        def write(own: Array | None) -> object:
            known = self._run(own, earlier)
            if second == UNARY:
                return operate(known[first], out)
            return operate(known[first], known[second], out=out)

        return write

    def _run(self, own: Array | None, steps: Sequence[_Step]) -> list[Any]:
        known = self._registers.copy()
        if own is not None:
            known[0] = own.reshape(self.shape)
        for operate, first, second, place in steps:
            if second == UNARY:
                known[place] = operate(known[first])
            else:
                known[place] = operate(known[first], known[second])
        return known


def map_chain(dispatch: Dispatch, arena: Array) -> Work:
    count, result, run, pitch, offset = dispatch.push[:5]
    chain, parts = Chain(dispatch, arena, count), dispatch.constants["PARTS"]
    partials = floats(arena, offset, parts, count)
    out = strided(arena, result, (count // run, run), (pitch, 1))
    if out.flags.c_contiguous and not parts:
        return partial(chain.writer(out.reshape(chain.shape)), None)

    def work() -> None:
        values = chain(partials.sum(0) if parts else None)
        out[:] = values.reshape(out.shape) if values.ndim else values

    return work


def reduce(dispatch: Dispatch, arena: Array) -> Work:
    count, result, span, parts = dispatch.push[:4]
    chain, mode = Chain(dispatch, arena, count * span), dispatch.constants["MODE"]
    out, reference = floats(arena, result, parts, count), _REFERENCES["reduce", mode]

    def work() -> None:
        values = chain()
        values = values.reshape(count, span) if values.ndim else np.full((count, span), values)
        out[0] = reference(values, (1,))[:, 0]
        if parts > 1:
            out[1:] = out[0] if mode else 0

    return work


def gather(dispatch: Dispatch, arena: Array) -> Work:
    count, result, table, rows, width, indices = dispatch.push[:6]
    out = floats(arena, result, count // width, width)
    operands = floats(arena, table, rows, width), floats(arena, indices, count // width)
    return lambda: np.copyto(out, OPERATORS["gather"].reference(*operands))


def product(dispatch: Dispatch, arena: Array, sides: Sequence[Array]) -> Work:
    """`sides` are the floats that the left and the right operand lie among."""
    stack, rows, columns, depth, part_depth, result = dispatch.push[:6]
    count, parts = stack * rows * columns, -(-depth // part_depth)
    multiply = (_convolution if dispatch.constants["MODE"] else _matrices)(dispatch, sides)
    chain = Chain(dispatch, arena, count)
    first, rest = floats(arena, result, *chain.shape), floats(arena, result, parts, count)[1:]

    write = chain.writer(first)

    def work() -> None:
        write(multiply())
        if parts > 1:
            rest[:] = 0

    return work


def _matrices(dispatch: Dispatch, sides: Sequence[Array]) -> Callable[[], Array]:
    stack, rows, columns, depth = dispatch.push[:4]

    def operand(side: str, words: Sequence[int], *shape: int) -> Array:
        offset, pitch, layer = words
        strides = (1, pitch) if dispatch.constants[f"{side}_TURNED"] else (pitch, 1)
        return strided(sides[side == "RIGHT"], offset, (stack, *shape), (layer, *strides))

    left = operand("LEFT", dispatch.push[6:9], rows, depth)
    right = operand("RIGHT", dispatch.push[9:12], depth, columns)
    # `dot` is quicker to call, and reaches BLAS for thin matrices too.
    return partial(left[0].dot, right[0]) if stack == 1 else partial(np.matmul, left, right)


def _convolution(dispatch: Dispatch, sides: Sequence[Array]) -> Callable[[], Array]:
    weights, arena = sides
    groups, _, columns, depth, _, _, left, _, _, right = dispatch.push[:10]
    mode, sizes = dispatch.constants["MODE"], tuple(dispatch.constants[name] for name in GEOMETRY)
    image, output = (groups * sizes[0], *sizes[1:3]), (groups * sizes[3], *sizes[4:6])
    filters = (output[0], sizes[0], *sizes[6:8])
    steps = Steps(sizes[8:10], sizes[10:12], sizes[12:], groups)._asdict()
    reference = _REFERENCES["product", mode]
    if mode == OPERATORS["conv2d"].code:
        x = floats(arena, right, columns // math.prod(output[1:]), *image)
        return partial(reference, x, floats(weights, left, *filters), **steps)
    if mode == OPERATORS["conv2d_images"].code:
        g = floats(arena, right, columns // math.prod(image[1:]), *output)
        return partial(reference, g, floats(weights, left, *filters), size=image[1:], **steps)
    batch = depth // math.prod(output[1:])
    g, x = floats(arena, left, batch, *output), floats(arena, right, batch, *image)
    return partial(reference, g, x, size=filters[2:], **steps)
