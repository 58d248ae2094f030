"""Weights that lie in buffers of their own, from which kernels widen them as they load."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kpcore.compiler.format import Span
from kpcore.compiler.network.views import View
from kpcore.graph.value import Shape, Value, variables_in
from kpcore.graph.weights import FORMATS, LARGE, as_matrix

IN_ARENA, ABSENT = len(FORMATS), len(FORMATS) + 1
"""Where scales or zeros lie if they have no buffer. As in shaders/network/weights.glsl."""
WORTH_SHARING = 1 << 20
"""A graph with fewer large float32 weights than this keeps them in its arena, where they are
quicker to replace while they train."""


class Storage(NamedTuple):
    type: str
    together: int = 1
    """The rows that must stay in one buffer, since they share their scales."""


def kept_apart(values: Sequence[Value], weights: Collection[str]) -> dict[str, Storage]:
    """The variables that get buffers of their own: all codes, and the large ones of `weights`."""
    variables = variables_in(values).items()
    large = {name: own.size for name, own in variables if name in weights and own.size > LARGE}
    codes = [v for v in values if v.op == "widen" and v.inputs[0].op == "variable"]
    shares = sum(large.values()) >= WORTH_SHARING
    found = dict.fromkeys(large if shares else (), Storage("float32"))
    for value in codes:
        name, rows = value.inputs[0].attributes["name"], value.attributes.get("block", (1, 1))[0]
        earlier = found[name].together if name in found else 1
        together = math.lcm(earlier, rows if rows < value.shape[0] else 1)
        found[name] = Storage(FORMATS[value.attributes["format"]].type, together)
    return found


class Blocks(NamedTuple):
    """Which weights share a scale: the columns of their matrix, and a block's rows and columns."""

    columns: int = 4
    block_rows: int = 1
    block_columns: int = 4

    @classmethod
    def of(cls, shape: Shape, block: Shape) -> Blocks:
        rows, columns = as_matrix(shape)
        high, wide = min(block[0], rows), min(block[1], columns)
        # Runs of one length are a matrix of that width, so one pipeline serves many tensors.
        return cls(wide if high == 1 and columns % wide == 0 else columns, high, wide)


@dataclass(frozen=True, eq=False)
class Weights:
    buffer: str
    format: str
    view: View
    """Its offsets and strides count weights from the start of the buffer."""
    factors: tuple[View | Weights, ...] = ()
    """The scales and then the zeros, if it has them. They are dense, and have no factors."""
    blocks: Blocks = Blocks()  # noqa: RUF009

    def viewed(self, view: View) -> Weights:
        return replace(self, view=view)

    @property
    def buffers(self) -> tuple[str, ...]:
        """The bindings of the codes, the scales and the zeros. The codes fill in for the others."""
        own = [item.buffer if isinstance(item, Weights) else self.buffer for item in self.factors]
        return (self.buffer, *own, self.buffer, self.buffer)[:3]

    @property
    def factor_views(self) -> list[View | int]:
        """Stand for the places of the first scale and the first zero."""
        views = (item.view if isinstance(item, Weights) else item for item in self.factors)
        return [next(views, 0), next(views, 0)]

    @property
    def arena_reads(self) -> list[View]:
        return [item for item in self.factors if isinstance(item, View)]

    @property
    def span(self) -> Span:
        first, end = (place // 4 * FORMATS[self.format].bits for place in self.view.span)
        return Span(self.buffer, first // 8, -(-end // 8), writes=False)

    @property
    def constants(self) -> dict[str, int]:
        found = {"FORMAT": FORMATS[self.format].code}
        found |= {name.upper(): number for name, number in self.blocks._asdict().items()}
        for name, item in zip(("SCALE", "ZERO"), (*self.factors, None, None), strict=False):
            if isinstance(item, Weights):
                place, size = FORMATS[item.format].code, item.view.size
            else:
                place, size = (IN_ARENA, item.size) if item else (ABSENT, 1)
            found |= {f"{name}S": place, f"{name}_STEP": int(size > 1)}
        return found
