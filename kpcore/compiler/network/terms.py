"""`Terms`: what each value has become so far while a graph is lowered, and the launches made.

A value is a constant, some weights in a buffer of their own, a view of the arena, or a term that is
still to be computed. Asking for a value in memory adds the launch that stores it, once.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from kpcore.compiler.network import kernels, products
from kpcore.compiler.network.chain import Chain, Term
from kpcore.compiler.network.kernels import Launch
from kpcore.compiler.network.views import View
from kpcore.compiler.network.weights import Weights
from kpcore.compiler.target import Target
from kpcore.graph.value import Array, Shape, Value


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

    def emit(self, term: Term, out: View) -> View:
        """Add the launches that compute a term into `out`."""
        chain = Chain(term, out.shape)
        if chain.products:
            self.launches += products.product_into(chain, out, self.target)
        else:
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

    def _widened(self, weights: Weights) -> View:
        """A copy of the stretch of weights that a view reaches, under the same view."""
        first, end = weights.view.span
        out = View.dense(((end - first) // 4,))
        self.launches.append(kernels.widen_into(weights, out))
        return replace(weights.view, block=out.block, start=0)
