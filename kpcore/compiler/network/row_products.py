"""The products of a row program: in float32 for rows.comp, or in float16 for rows_mixed.comp."""

from __future__ import annotations

import math
from collections.abc import Sequence

from kpcore.compiler.network import kernels
from kpcore.compiler.network.kernels import GROUP
from kpcore.compiler.network.regions import Kind
from kpcore.compiler.network.row_program import (
    Function,
    Instruction,
    RowProgram,
    Tile,
    Use,
    pitch_of,
)
from kpcore.compiler.network.views import View
from kpcore.compiler.sizes import divide_up, round_up
from kpcore.compiler.target import Target
from kpcore.graph.value import OPERATORS

SHELVE = len(Function)
FETCH = DELIVER = SHELVE + 1
EQUAL = OPERATORS["equal"].code
MOST_FETCHED = 8
"""The quads that one invocation brings to the shelf."""
MOST_PACKED = 4 * GROUP
"""The quads of the largest float16 matrix that can go on the shelf."""
MOST_KEPT = 128
"""The sums that one invocation's registers can hold from tile to tile."""


class Plain(RowProgram):
    """With `stages_matrices`, small matrices go through shared memory, to hide their loading."""

    kernel = "rows"

    def __init__(
        self, instructions: Sequence[Instruction], tile: Tile, stages_matrices: bool
    ) -> None:
        matrices = [
            _matrix(item) for item in instructions if stages_matrices and item.kind is Kind.PRODUCT
        ]
        most = MOST_FETCHED * tile.group
        small = [view for view in matrices if _shelf_quads(view, padded=False) <= most]
        super().__init__(instructions, tile, reserved=max(map(_shelf_quads, small), default=0))
        self.variant = "wide" if tile.group > GROUP else ""
        self._to_shelve = [view for i, view in enumerate(small) if small[i - 1 : i] != [view]]
        self._shelved: View | None = None
        self._fetch_next()
        self._write()

    def _multiply(self, item: Instruction, left: Instruction) -> None:
        matrix = _matrix(item)
        if self._to_shelve[:1] == [matrix]:
            self._order(Use(0, self._reserved, writes=True))
            self._call(SHELVE, *matrix.shape)
            self._shelved = self._to_shelve.pop(0)
            self._fetch_next()
        shelved, turned = matrix == self._shelved, matrix is not item.operands[1]
        self._order(self._use(left), *[Use(0, self._reserved, writes=False)] * shelved)
        sizes = item.width, left.width, self._address(left)
        self._call(Function.PRODUCT, *sizes, matrix, matrix.strides[0], turned, shelved)

    def _outer(self, item: Instruction, left: Instruction, right: Instruction) -> None:
        lanes = self.tile.lanes(item.width)
        high = 1 if left.width <= 2 * lanes else 4
        blocks, keep = divide_up(left.width, high * lanes), self.kept + 1
        if blocks <= 4 and 4 * (self.kept + high * blocks) <= MOST_KEPT:
            self.kept += high * blocks
        else:
            blocks, keep = min(blocks, 2), 0
        slots = self._address(left), self._address(right)
        self._call(
            Function.OUTER, item.width, left.width, *slots, item.result or 0, high, blocks, keep
        )

    def _fetch_next(self) -> None:
        for matrix in self._to_shelve[:1]:
            self._call(FETCH, *matrix.shape, matrix, matrix.strides[0])


class Mixed(RowProgram):
    kernel = "rows_mixed"

    def __init__(self, instructions: Sequence[Instruction], tile: Tile, target: Target) -> None:
        self._side, self._team_size = target.matrix_side, target.subgroup_size
        self._teams = tile.group // self._team_size
        products = [item for item in instructions if item.kind in (Kind.PRODUCT, Kind.OUTER)]
        self._halved = {operand for item in products for operand in item.operands}
        widest = max((item.width for item in products if item.kind is Kind.PRODUCT), default=0)
        results = tile.rows * pitch_of(round_up(widest, self._side))
        self._shelf = max(results, self._teams * self._side**2 // 4)
        packed = [self._packed_quads(item) for item in products if item.kind is Kind.PRODUCT]
        small = max((quads for quads in packed if quads <= MOST_PACKED), default=0)
        super().__init__(instructions, tile, reserved=self._shelf + small)
        self._deliveries: list[tuple[int | View, ...]] = []
        self._write()
        if self._deliveries:
            self._order(Use(0, self._reserved, writes=True))
            self.calls += self._deliveries

    @property
    def is_usable(self) -> bool:
        """Every reader of a product's operand gets it rounded, so it equals nothing else."""
        tests = (
            item for item in self._instructions if item.kind is Kind.MAP and item.code == EQUAL
        )
        fits = self.kept * self._side**2 <= MOST_KEPT * self._team_size
        return fits and all(self._halved.isdisjoint(item.operands) for item in tests)

    def constants(self, repeats: bool) -> dict[str, int]:
        return super().constants(repeats) | {"SIDE": self._side, "TEAM_SIZE": self._team_size}

    def _multiply(self, item: Instruction, left: Instruction) -> None:
        matrix = item.operands[1]
        assert isinstance(matrix, View)
        self.before.append(packing := kernels.pack(matrix, self._side))
        start: int | View = packing.writes[0]
        if shelved := (quads := self._packed_quads(item)) <= MOST_PACKED:
            self._order(Use(self._shelf, self._reserved, writes=True))
            self._call(SHELVE, quads, start, self._shelf)
            start = self._shelf
        self._order(self._use(left), Use(0, self._reserved, writes=True))
        self._call(Function.PRODUCT, item.width, left.width, self._address(left), start, shelved)
        self._order(Use(0, self._shelf, writes=False))
        self._call(Function.FROM_SLOT, 0, item.width, 0, round_up(item.width, self._side))

    def _outer(self, item: Instruction, left: Instruction, right: Instruction) -> None:
        squares = divide_up(item.width, self._side) * divide_up(left.width, self._side)
        for turn in range(divide_up(squares, self._teams)):
            square = item.width, left.width, turn, self.kept
            self._call(Function.OUTER, *square, self._address(left), self._address(right))
            self._deliveries.append((DELIVER, *square, item.result or 0))
            self.kept += 1

    def _packed_quads(self, product: Instruction) -> int:
        return math.prod(round_up(length, self._side) for length in _matrix(product).shape) // 8

    def _parts_of_a_column(self, width: int) -> int:
        """Here the products are so quick that a few invocations' long sums would hold all up."""
        rows, group = self.tile
        return max(n for n in (1, 2, 4, 8) if n == 1 or (n * width <= group and 8 * n <= rows))

    def _address(self, item: Instruction) -> int:
        return 2 * self._slots[item] + (item in self._halved)

    def _size(self, item: Instruction) -> int:
        if item in self._halved:
            return self.tile.rows * pitch_of(round_up(item.width, self._side) // 2)
        return super()._size(item)

    def _use(self, item: Instruction, writes: bool = False, private: bool = False) -> Use:
        # A float16 slot and a float32 one share their places out differently, even at one size.
        use = super()._use(item, writes, private)
        return use._replace(width=-use.width) if item in self._halved else use


def _matrix(item: Instruction) -> View:
    """A product's second operand, the way round that it lies in memory."""
    view = item.operands[1]
    assert isinstance(view, View)
    return view if view.strides[1] == 1 or view.shape[1] == 1 else view.transpose((1, 0))


def _shelf_quads(matrix: View, padded: bool = True) -> int:
    return round_up(matrix.shape[0], 4) * (divide_up(matrix.shape[1], 4) | padded)
