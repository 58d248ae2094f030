"""`Terms`: what each value has become so far while a graph is lowered, and the launches made.

A value is a constant, some weights in a buffer of their own, a view of the arena, or a term that is
still to be computed. Asking for a value in memory adds the launch that stores it, once.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from kpcore.compiler.network import kernels, products
from kpcore.compiler.network.chain import Chain, Term, with_views
from kpcore.compiler.network.kernels import Launch
from kpcore.compiler.network.views import Block, View
from kpcore.compiler.network.weights import Weights
from kpcore.compiler.target import Target
from kpcore.graph.value import Array, Shape, Value

KEEPING_KERNELS = ("product", "product_mixed")
"""Those that can store two values of their chain."""


class Terms:
    """`hold` finds a constant a lasting place in the arena."""

    def __init__(self, target: Target, hold: Callable[[Array], View]) -> None:
        self.target, self.hold = target, hold
        self.launches: list[Launch] = []
        self.constants: dict[Value, Array] = {}
        self.weights: dict[Value, Weights] = {}
        self.made: dict[Value, Term] = {}
        self.old_shapes: dict[Value, Shape] = {}
        """For a term that has been reshaped, the shape that its views still have."""
        self.row_chains: dict[Block, Chain] = {}
        """The chain that rowwise.comp fills each of these blocks with."""
        self._epilogues: dict[View, tuple[int, Term]] = {}
        """For a product's result: the index of its launch, and what that stores."""

    def term(self, value: Value) -> Term:
        """The value as a part of a chain. It is stored only if it has to be."""
        if value in self.weights or value in self.old_shapes:
            return self.stored(value)
        if value in self.made:
            return self.made[value]
        data = self.constants[value]
        return float(data.item()) if data.size == 1 else self.hold(data)

    def stored(self, value: Value) -> View:
        """The value in the arena, with any strides."""
        if value in self.constants:
            return self.hold(self.constants[value])
        if value in self.weights and value not in self.made:
            self.made[value] = self._widened(self.weights[value])
        term = self.made[value]
        if not isinstance(term, View):
            stored = self.emit(term, View.dense(self.old_shapes.pop(value, value.shape)))
            term = self.made[value] = stored.as_shape(value.shape)
        return term

    def dense(self, value: Value) -> View:
        """The value in the arena, row by row with no gaps."""
        view = self.stored(value)
        return view if view.is_dense else self.emit(view, View.dense(view.shape))

    def in_place(
        self, value: Value, suits: Callable[[View], bool] = lambda view: view.is_dense
    ) -> Weights | None:
        """The value's weights, if a kernel can read them from their own buffer."""
        weights = self.weights.get(value)
        return weights if weights and suits(weights.view) else None

    def row_chain(self, matrix: View) -> Chain | None:
        """If just these rows are the result of a chain that reduces along them."""
        chain = self.row_chains.get(matrix.block)
        is_whole = matrix.is_dense and matrix.size == matrix.block.size
        return chain if chain and is_whole and chain.shape[-1] == matrix.shape[-1] else None

    def needed_launches(self) -> list[Launch]:
        """Without any rowwise launch whose readers all work its rows out for themselves."""
        read = {view.block for launch in self.launches for view in launch.sources}
        unread = {block for block in self.row_chains if block not in read and block.offset is None}
        return [launch for launch in self.launches if launch.writes[0].block not in unread]

    def emit(self, term: Term, out: View) -> View:
        """Add the launches that compute a term into `out`."""
        chain = Chain(term, out.shape)
        if chain.products:
            self.launches += products.product_into(chain, out, self.target)
            if self.launches[-1].kernel in KEEPING_KERNELS and self.target.runs_shaders:
                self._epilogues[out] = len(self.launches) - 1, term
        elif not self._extends_an_epilogue(chain, term, out):
            self.launches.append(kernels.map_into(chain, out))
        return out

    def deliver(self, value: Value, place: View) -> None:
        """Put an output in its place. A temporary that holds just it is moved there for free."""
        term = self.term(value)
        if isinstance(term, View) and term.is_dense and term.size == term.block.size:
            # Kernels that read it may have counted on its being aligned.
            reads = (view.block for launch in self.launches for view in launch.reads)
            if term.block.offset is None and (place.offset % 4 == 0 or term.block not in reads):
                term.block.offset = place.offset
            if term.block.offset == place.offset:
                return
        self.emit(term, place.as_shape(value.shape))

    def _extends_an_epilogue(self, chain: Chain, term: Term, out: View) -> bool:
        """Have a product also store a function of its result, as training with SiLU needs."""
        if len(chain.operands) != 1 or (first := chain.operands[0]) not in self._epilogues:
            return False
        index, earlier = self._epilogues.pop(first)
        both = Chain(with_views(term, lambda _: earlier), out.shape, kept=(earlier, first))
        if fits := both.fits(products=1):
            old = self.launches[index]
            note = f"{old.note}, and also {chain.describe()}"
            header = [out if item is old.writes[0] else item for item in old.header]
            self.launches[index] = replace(
                old, header=header, writes=[out, first], chain=both, note=note
            )
        return fits

    def _widened(self, weights: Weights) -> View:
        """A copy of the stretch of weights that a view reaches, under the same view."""
        first, end = weights.view.span
        out = View.dense(((end - first) // 4,))
        self.launches.append(kernels.widen_into(weights, out))
        return replace(weights.view, block=out.block, start=0)
