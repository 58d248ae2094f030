"""`Rules`: how each kind of operator is lowered by itself, to a term or to launches.

An elementwise value with one consumer is not stored: it stays a term, and becomes part of that
consumer's chain. So does a product, whose chain is then its epilogue. A few steps on one tensor
stay a term even for several consumers, each of which repeats them.

Weights that have a buffer of their own stay there, through any views, for products and gathers to
read. Any other consumer gets a copy in the arena.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kpcore.compiler.network import kernels, regions, scans, scatters
from kpcore.compiler.network.chain import Chain, Product, Step, Term, with_views
from kpcore.compiler.network.convolutions import Convolutions
from kpcore.compiler.network.moments import moments_into
from kpcore.compiler.network.reductions import reduce_into
from kpcore.compiler.network.terms import Terms
from kpcore.compiler.network.views import View
from kpcore.compiler.network.weights import Blocks, Weights
from kpcore.errors import InputError
from kpcore.graph.value import OPERATORS, Shape, Value


class Rules:
    def __init__(
        self,
        terms: Terms,
        variables: Mapping[str, View | Weights],
        order: Sequence[Value],
    ) -> None:
        self._terms, self._variables, self._tapes = terms, variables, scans.tapes_for(order)
        self._products_of = Counter(value.inputs[0] for value in order if value.op == "matmul")
        self._scanned: set[tuple[Value, ...]] = set()
        """The inputs of each recurrence that has its launch, which fills its tape."""
        self._convolutions = Convolutions(terms)

    def add(self, value: Value, shared: bool) -> None:
        """Lower a value whose inputs are lowered. One that is `shared` is stored at once."""
        if value in self._terms.made:
            return
        if value.op == "variable":
            given = self._variables[value.attributes["name"]]
            if isinstance(given, Weights):
                self._terms.weights[value] = given
            else:
                self._terms.made[value] = given
        elif weights := self._as_weights(value):
            self._terms.weights[value] = weights
        elif value.op == "constant":
            self._terms.constants[value] = value.attributes["data"]
        elif self._folds(value):
            arrays = [self._terms.constants[source] for source in value.inputs]
            with np.errstate(all="ignore"):
                folded = OPERATORS[value.op].reference(*arrays, **value.attributes)
            self._terms.constants[value] = np.asarray(folded, np.float32)
        else:
            rules = {
                "map": self._map,
                "view": self._move,
                "reduce": self._reduce,
                "product": self._product,
                "concatenate": self._concatenate,
                "gather": self._gather,
                "scatter": self._scatter,
                "scan": self._scan,
            }
            self._terms.made[value] = rules[OPERATORS[value.op].kernel](value)
            if shared and not self._is_cheap(value):
                self._terms.stored(value)

    def _is_cheap(self, value: Value) -> bool:
        """Whether to compute it again wherever it is needed, which takes less than a dispatch."""
        term = self._terms.made.get(value)
        if not isinstance(term, Step) or value in self._terms.old_shapes:
            return False
        return self._terms.target.runs_shaders and Chain(term, value.shape).is_cheap

    def _as_weights(self, value: Value) -> Weights | None:
        """If it only widens weights, or views them."""
        source = self._terms.weights.get(value.inputs[0]) if value.inputs else None
        if value.op == "widen":
            if not source or value.inputs[0].op != "variable":
                raise InputError("widen takes its codes straight from a variable.")
            factors = tuple(map(self._factor, value.inputs[1:]))
            view = View.dense(value.shape, replace(source.view.block, size=value.size))
            varies = any(item.size > 1 for item in value.inputs[1:])
            block = value.attributes.get("block", (1, 1))
            blocks = Blocks.of(value.shape, block) if varies else Blocks()
            return Weights(source.buffer, value.attributes["format"], view, factors, blocks)
        if source and OPERATORS[value.op].kernel == "view":
            moved = _moved(source.view, value)
            return source.viewed(moved) if moved else None
        return None

    def _factor(self, value: Value) -> View | Weights:
        weights = self._terms.weights.get(value)
        is_plain = weights and weights.view.is_dense and not weights.factors
        return weights if weights and is_plain else self._terms.dense(value)

    def _folds(self, value: Value) -> bool:
        # Folding a broadcast would trade a few stored numbers for many.
        known = all(source in self._terms.constants for source in value.inputs)
        return known and value.size <= sum(source.size for source in value.inputs)

    def _map_reshaped(self, value: Value) -> Term | None:
        """Join a reshaped term's chain, by viewing the other operands in its old shape."""
        old_shape = next(
            (
                self._terms.old_shapes[item]
                for item in value.inputs
                if item in self._terms.old_shapes
            ),
            None,
        )
        tensors = [
            item for item in value.inputs if item.size > 1 or item not in self._terms.constants
        ]
        if old_shape is None or any(item.shape != value.shape for item in tensors):
            return None
        terms: list[Term] = []
        for source in value.inputs:
            if self._terms.old_shapes.get(source) == old_shape:
                terms.append(self._terms.made[source])
            elif (term := _reshaped(self._terms.term(source), source.shape, old_shape)) is not None:
                terms.append(term)
            else:
                return None
        step = Step(OPERATORS[value.op].code, tuple(terms))
        if not Chain(step, old_shape).fits():
            return None
        self._terms.old_shapes[value] = old_shape
        return step

    def _map(self, value: Value) -> Term:
        if joined := self._map_reshaped(value):
            return joined

        def argument(source: Value) -> Term:
            term = self._terms.term(source)
            if isinstance(term, float):
                return term
            if source.shape == value.shape and not isinstance(term, View):
                return term
            if self._is_cheap(source):
                return with_views(term, lambda view: view.expand(value.shape))
            return self._terms.stored(source).expand(value.shape)

        # If the chain is too long, its inputs are stored one after another until it fits.
        for source in (None, *value.inputs):
            if source in self._terms.made:
                self._terms.stored(source)
            step = Step(OPERATORS[value.op].code, tuple(map(argument, value.inputs)))
            if Chain(step, value.shape).fits(products=1):
                break
        return step

    def _move(self, value: Value) -> Term:
        (source,) = value.inputs
        if source.shape == value.shape and value.op in regions.KEEP_ORDER:
            return self._terms.term(source)
        term = self._terms.made.get(source)
        if value.op == "reshape" and isinstance(term, Step | Product):
            if not Chain(term, source.shape).products:
                self._terms.old_shapes[value] = self._terms.old_shapes.get(source, source.shape)
                return term
            # A product's results are numbered row by row, whatever their shape.
            reshaped = _reshaped(term, source.shape, value.shape)
            if reshaped and Chain(reshaped, value.shape).fits(products=1):
                return reshaped
        return _moved(self._terms.stored(source), value) or self._terms.dense(source).as_shape(
            value.shape
        )

    def _reduce(self, value: Value) -> Term:
        (source,) = value.inputs
        if source.shape == value.shape:
            return self._terms.term(source)
        if "moments" in value.attributes:
            images, out = self._terms.dense(source), View.dense(value.shape)
            self._terms.launches += moments_into(images, out, self._terms.target)
            return out
        order = sorted(range(len(source.shape)), key=lambda axis: value.shape[axis] == 1)
        shape = tuple(source.shape[axis] for axis in order)
        chain = Chain(
            with_views(self._terms.term(source), lambda view: view.transpose(order)), shape
        )
        if not chain.fits():
            chain = Chain(self._terms.stored(source).transpose(order), shape)
        out = View.dense(value.shape)
        self._terms.launches += reduce_into(
            chain, out, OPERATORS[value.op].code, self._terms.target
        )
        return out

    def _product(self, value: Value) -> Term:
        code = OPERATORS[value.op].code
        first, second = value.inputs
        if value.op == "matmul":
            on_left, on_right = (self._terms.in_place(item, _is_matrix) for item in value.inputs)
            left = on_left.view if on_left and not on_right else self._matrix(first)
            right = on_right.view if on_right else self._matrix(second)
            *stack, rows, columns = value.shape
            whole = math.prod(stack), rows, columns, left.shape[-1]
            rows_from = self._terms.row_chain(left)
            return Product(
                code,
                left,
                right,
                whole,
                (),
                on_right or on_left,
                rows_from,
                self._products_of[first],
            )
        return self._convolutions.product(value)

    def _matrix(self, value: Value) -> View:
        view = self._terms.stored(value)
        return view if _is_matrix(view) else self._terms.dense(value)

    def _concatenate(self, value: Value) -> Term:
        out, axis, start = View.dense(value.shape), value.attributes["axis"], 0
        for source in value.inputs:
            chain = Chain(self._terms.term(source), source.shape)
            if chain.products:
                chain = Chain(self._terms.stored(source), source.shape)
            stop = start + source.shape[axis]
            self._terms.launches.append(kernels.map_into(chain, out.slice(axis, start, stop), axis))
            start = stop
        return out

    def _gather(self, value: Value) -> Term:
        (table, indices), out = value.inputs, View.dense(value.shape)
        if weights := self._terms.in_place(table):
            launch = kernels.widen_into(weights, out, self._terms.dense(indices))
        else:
            launch = kernels.gather_into(self._terms.dense(table), self._terms.dense(indices), out)
        self._terms.launches.append(launch)
        return out

    def _scatter(self, value: Value) -> Term:
        values, indices = map(self._terms.dense, value.inputs)
        out = View.dense(value.shape)
        self._terms.launches += scatters.scatter_into(values, indices, out, self._terms.target)
        return out

    def _scan(self, value: Value) -> Term:
        op, inputs = value.op, value.inputs
        if op in scans.FORWARD_OF:
            slopes, inputs = inputs[0], inputs[1:]
            if inputs not in self._scanned:
                self._scan(Value(scans.FORWARD_OF[op], slopes.shape, inputs))
            views = list(map(self._terms.dense, (slopes, *inputs[1:])))
        else:
            views = list(map(self._terms.dense, inputs))
            self._scanned.add(inputs)
        out = View.dense(value.shape)
        self._terms.launches += scans.scan_into(
            op, views, self._tapes.get(inputs), out, self._terms.target
        )
        return out


def _is_matrix(view: View) -> bool:
    """Whether its rows or its columns are runs in memory, as the product kernels need."""
    return not view.is_turned or view.strides[-2] == 1


def _moved(view: View, value: Value) -> View | None:
    """The view that a view operator makes of its input's. None if that needs a copy."""
    if view.shape == value.shape and value.op in regions.KEEP_ORDER:
        return view
    if value.op == "reshape":
        return view.reshape(value.shape)
    if value.op == "expand":
        return view.expand(value.shape)
    moved: View = getattr(view, value.op)(**value.attributes)
    return moved


def _reshaped(term: Term, shape: Shape, new: Shape) -> Term | None:
    """None if that needs a copy."""
    chain = Chain(term, shape)
    views = {view: view.reshape(new) for view in chain.operands}
    if None in views.values():
        return None
    return with_views(term, lambda view: views[view] or view)
