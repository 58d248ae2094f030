"""Turns values into launches, folding constants and fusing chains on the way.

An elementwise value with one consumer is not stored: it stays a term, and becomes part of that
consumer's chain. So does a product, whose chain is then its epilogue.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kpcore.graph.products import Steps
from kpcore.graph.value import OPERATORS, Array, Shape, Value, ancestry
from kpcore.plan.network import kernels, products
from kpcore.plan.network.chain import Chain, Product, Step, Term, with_views
from kpcore.plan.network.kernels import Launch
from kpcore.plan.network.views import View
from kpcore.plan.target import Target

_KEEP_ORDER = ("stop_gradient", "dropout", "reshape", "expand")
"""Views that change nothing if they keep the shape. Each other one is a method of `View`."""


def lower(
    outputs: Sequence[tuple[Value, View]],
    variables: Mapping[str, View],
    hold: Callable[[Array], View],
    target: Target,
) -> list[Launch]:
    """Compute each value into its view, which must be dense and not among those it depends on.

    `hold` finds a constant a lasting place.
    """
    lowering = _Lowering(variables, hold, target)
    order = ancestry(value for value, _ in outputs)
    uses = Counter(source for value in order for source in set(value.inputs))
    uses.update(value for value, _ in outputs)
    for value in order:
        lowering.add(value, shared=uses[value] > 1)
    for value, place in outputs:
        lowering.deliver(value, place)
    return lowering.launches


class _Lowering:
    def __init__(
        self, variables: Mapping[str, View], hold: Callable[[Array], View], target: Target
    ) -> None:
        self.launches: list[Launch] = []
        self._variables, self._hold, self._target = variables, hold, target
        self._terms: dict[Value, Term] = {}
        self._constants: dict[Value, Array] = {}

    def add(self, value: Value, shared: bool) -> None:
        if value.op == "variable":
            self._terms[value] = self._variables[value.attributes["name"]]
        elif value.op == "constant":
            self._constants[value] = value.attributes["data"]
        elif self._folds(value):
            arrays = [self._constants[source] for source in value.inputs]
            with np.errstate(all="ignore"):
                folded = OPERATORS[value.op].reference(*arrays, **value.attributes)
            self._constants[value] = np.asarray(folded, np.float32)
        else:
            rules = {
                "map": self._map,
                "view": self._move,
                "reduce": self._reduce,
                "product": self._product,
                "concatenate": self._concatenate,
                "gather": self._gather,
            }
            self._terms[value] = rules[OPERATORS[value.op].kernel](value)
            if shared:
                self._stored(value)

    def deliver(self, value: Value, place: View) -> None:
        term = self._term(value)
        whole = isinstance(term, View) and term.is_dense and term.size == term.block.size
        if whole and isinstance(term, View):
            # Kernels that read it may have counted on its being aligned.
            reads = (view.block for launch in self.launches for view in launch.reads)
            if term.block.offset is None and (place.offset % 4 == 0 or term.block not in reads):
                term.block.offset = place.offset
            if term.block.offset == place.offset:
                return
        self._emit(term, View.dense(value.shape, place.block, place.start))

    def _folds(self, value: Value) -> bool:
        # Folding a broadcast would trade a few stored numbers for many.
        known = all(source in self._constants for source in value.inputs)
        return known and value.size <= sum(source.size for source in value.inputs)

    def _term(self, value: Value) -> Term:
        if value in self._terms:
            return self._terms[value]
        data = self._constants[value]
        return float(data.item()) if data.size == 1 else self._hold(data)

    def _stored(self, value: Value) -> View:
        if value in self._constants:
            return self._hold(self._constants[value])
        term = self._terms[value]
        if not isinstance(term, View):
            term = self._terms[value] = self._emit(term, View.dense(value.shape))
        return term

    def _dense(self, value: Value) -> View:
        view = self._stored(value)
        return view if view.is_dense else self._emit(view, View.dense(view.shape))

    def _emit(self, term: Term, out: View) -> View:
        chain = Chain(term, out.shape)
        if chain.products:
            self.launches += products.product_into(chain, out, self._target)
        else:
            self.launches.append(kernels.map_into(chain, out))
        return out

    def _map(self, value: Value) -> Term:
        def argument(source: Value) -> Term:
            term = self._term(source)
            if isinstance(term, float):
                return term
            if source.shape == value.shape and not isinstance(term, View):
                return term
            return self._stored(source).expand(value.shape)

        for source in (None, *value.inputs):
            if source in self._terms:
                self._stored(source)
            step = Step(OPERATORS[value.op].code, tuple(map(argument, value.inputs)))
            chain = Chain(step, value.shape)
            if chain.fits("product" if chain.products else "map"):
                break
        return step

    def _move(self, value: Value) -> Term:
        (source,) = value.inputs
        if source.shape == value.shape and value.op in _KEEP_ORDER:
            return self._term(source)
        view = self._stored(source)
        if value.op == "reshape":
            return view.reshape(value.shape) or _as(self._dense(source), value.shape)
        if value.op == "expand":
            return view.expand(value.shape)
        moved: View = getattr(view, value.op)(**value.attributes)
        return moved

    def _reduce(self, value: Value) -> Term:
        (source,) = value.inputs
        if source.shape == value.shape:
            return self._term(source)
        order = sorted(range(len(source.shape)), key=lambda axis: value.shape[axis] == 1)
        shape = tuple(source.shape[axis] for axis in order)
        chain = Chain(with_views(self._term(source), lambda view: view.transpose(order)), shape)
        if not chain.fits("reduce"):
            chain = Chain(self._stored(source).transpose(order), shape)
        out = View.dense(value.shape)
        self.launches += kernels.reduce_into(chain, out, OPERATORS[value.op].code, self._target)
        return out

    def _product(self, value: Value) -> Term:
        code = OPERATORS[value.op].code
        if value.op == "matmul":
            left, right = map(self._matrix, value.inputs)
            *stack, rows, columns = value.shape
            return Product(code, left, right, (math.prod(stack), rows, columns, left.shape[-1]))
        a, b = map(self._dense, value.inputs)
        x, w, y, left, right = {
            "conv2d": (a.shape, b.shape, value.shape, b, a),
            "conv2d_images": (value.shape, b.shape, a.shape, b, a),
            "conv2d_filters": (b.shape, value.shape, a.shape, a, b),
        }[value.op]
        stride, padding, dilation, groups = Steps.of(**value.attributes)
        filters, weights, places = w[0] // groups, math.prod(w[1:]), math.prod(y) // w[0]
        sizes = {
            "conv2d": (filters, places, weights),
            "conv2d_images": (w[1], math.prod(x) // x[1], filters * weights // w[1]),
            "conv2d_filters": (filters, weights, places),
        }[value.op]
        geometry = (w[1], *x[2:], filters, *y[2:], *w[2:], *stride, *padding, *dilation)
        return Product(code, left, right, (groups, *sizes), geometry)

    def _matrix(self, value: Value) -> View:
        view = self._stored(value)
        return self._dense(value) if products.is_turned(view) and view.strides[-2] != 1 else view

    def _concatenate(self, value: Value) -> Term:
        out, axis, start = View.dense(value.shape), value.attributes["axis"], 0
        for source in value.inputs:
            chain = Chain(self._term(source), source.shape)
            if chain.products:
                chain = Chain(self._stored(source), source.shape)
            stop = start + source.shape[axis]
            self.launches.append(kernels.map_into(chain, out.slice(axis, start, stop), axis))
            start = stop
        return out

    def _gather(self, value: Value) -> Term:
        table, indices = map(self._dense, value.inputs)
        out = View.dense(value.shape)
        self.launches.append(kernels.gather_into(table, indices, out))
        return out


def _as(dense: View, shape: Shape) -> View:
    return View.dense(shape, dense.block, dense.start)
