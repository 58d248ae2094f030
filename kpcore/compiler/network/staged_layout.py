"""How a staged convolution's operands lie in memory. shaders/network/staged.glsl explains it."""

from __future__ import annotations

from typing import NamedTuple

from kpcore.compiler.network.geometry import FORWARD, TO_FILTERS, TO_IMAGES, Convolution
from kpcore.compiler.sizes import divide_up, round_up

QUAD = 4
"""The side of a block in float32."""
CELL_BLOCKS = 4
"""The cells come to a multiple of this many blocks, which a filter's gradient takes in one turn."""


class StagedLayout(NamedTuple):
    """The constants of staged.glsl, in order, and then the number of images."""

    side: int
    mode: int
    channels: int
    filters: int
    height: int
    width: int
    out_height: int
    out_width: int
    filter_height: int
    filter_width: int
    stride_y: int
    stride_x: int
    pad_y: int
    pad_x: int
    phases_y: int
    phases_x: int
    gap_y: int
    gap_x: int
    cells_y: int
    cells_x: int
    margin: int
    batch: int

    @classmethod
    def of(cls, convolution: Convolution, side: int, spreads_nan: bool) -> StagedLayout | None:
        """None for the few kinds that cannot be staged.

        If a filter's side is no multiple of a cell's, the filter is filled out with zeros. Those
        would carry a NaN or an infinity to outputs that do not depend on it, so they need
        `spreads_nan`. Otherwise cells overlap instead.
        """
        mode, images, (filters, channels, *size), outputs, steps = convolution
        stride, padding, dilation, groups = steps
        if groups > 1 or any(s > 1 < d for s, d in zip(stride, dilation, strict=True)):
            return None
        phases, gaps = list(map(min, stride, size)), list(dilation)
        if (mode == TO_IMAGES or side == QUAD) and tuple(phases) != stride:
            return None
        if mode == TO_IMAGES and not spreads_nan and (size[0] % phases[0] or size[1] % phases[1]):
            return None
        for axis in () if mode == TO_IMAGES else (0, 1):
            if dilation[axis] == 1 and size[axis] > stride[axis]:
                spans = _spans(size[axis], stride[axis], spreads_nan)
                # Few channels leave a block mostly empty, so a cell takes in more of its row.
                costs = {
                    n: divide_up(channels * phases[0] * n, side) * (divide_up(size[1], n) + 2)
                    for n in spans
                }
                phases[axis] = min(spans, key=costs.__getitem__) if axis else spans[0]
                gaps[axis] = phases[axis] // stride[axis]
        reach = [(divide_up(size[i], phases[i]) - 1) * gaps[i] for i in (0, 1)]
        cells = [
            max(outputs[2 + i] + reach[i], divide_up(images[2 + i] + padding[i], stride[i]))
            for i in (0, 1)
        ]
        margin = round_up(reach[0] * cells[1] + reach[1], 4)
        pairs = *images[2:], *outputs[2:], *size, *stride, *padding, *phases, *gaps, *cells
        return cls(side, mode, channels, filters, *pairs, margin, images[0])  # type: ignore[call-arg]

    @property
    def is_mixed(self) -> bool:
        return self.side > QUAD

    @property
    def variant(self) -> str:
        return "mixed" if self.is_mixed else ""

    @property
    def block_columns(self) -> int:
        return self.side if self.is_mixed else 1

    @property
    def row_chunks(self) -> int:
        return self.side // 8 if self.is_mixed else 1

    @property
    def image_chunks(self) -> int:
        return self.channel_blocks * self.pitch * self.row_chunks

    @property
    def of_images(self) -> StagedLayout:
        return self._replace(mode=0)

    @property
    def of_outputs(self) -> StagedLayout:
        """For copying the outputs' gradient to the same cells, with one pixel in each."""
        plain = self._replace(stride_y=1, stride_x=1, pad_y=0, pad_x=0, phases_y=1, phases_x=1)
        return plain._replace(
            mode=0, channels=self.filters, height=self.out_height, width=self.out_width
        )

    @property
    def constants(self) -> dict[str, int]:
        return {name.upper(): n for name, n in self._asdict().items() if name != "batch"}

    @property
    def cells(self) -> int:
        return self.batch * self.cells_y * self.cells_x

    @property
    def pitch(self) -> int:
        """The cells that are stored for each block of channels.

        In float32 it is odd, so that the same cell of several blocks is not in one bank of a cache.
        """
        return round_up(self.cells, CELL_BLOCKS * self.side) + 2 * self.margin + (not self.is_mixed)

    @property
    def channel_blocks(self) -> int:
        return divide_up(self.channels * self.phases_y * self.phases_x, self.side)

    @property
    def taps(self) -> int:
        return divide_up(self.filter_height, self.phases_y) * self.taps_along

    @property
    def taps_along(self) -> int:
        return divide_up(self.filter_width, self.phases_x)

    @property
    def blocks(self) -> tuple[int, int, int]:
        """The product's rows, columns and depth, as staged_product.glsl counts them."""
        filters, cells = (
            divide_up(self.filters, self.side),
            divide_up(self.cells, self.block_columns),
        )
        return {
            FORWARD: (filters, cells, self.channel_blocks),
            TO_IMAGES: (self.channel_blocks, cells, filters),
            TO_FILTERS: (filters, self.channel_blocks * self.taps, round_up(cells, CELL_BLOCKS)),
        }[self.mode]

    @property
    def steps(self) -> int:
        """The multiplications that a matrix of sums takes for each block of the depth."""
        return 1 if self.mode == TO_FILTERS else self.taps


def _spans(length: int, stride: int, may_overhang: bool) -> list[int]:
    """How many pixels a cell may hold along one side of a filter, from the fewest up."""
    return [n for n in (*range(stride, length, stride), length) if may_overhang or not length % n]
