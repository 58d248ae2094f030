"""Turns values into launches, folding constants and fusing chains on the way.

An elementwise value with one consumer is not stored: it stays a term, and becomes part of that
consumer's chain. So does a product, whose chain is then its epilogue. Where the target allows, a
whole region of narrow layers becomes one dispatch instead. groups.py finds further values that need
no storing.

Weights that have a buffer of their own stay there, through any views, for products and gathers to
read. Any other consumer gets a copy in the arena.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from kpcore.compiler.network import kernels, products, regions, rowwise, scans, scatters
from kpcore.compiler.network.chain import ROW_REDUCTIONS, Chain, Product, Step, Term, with_views
from kpcore.compiler.network.convolutions import Convolutions
from kpcore.compiler.network.groups import ALIASES, Group, Grouping, long_axes, masked_rows
from kpcore.compiler.network.kernels import Launch
from kpcore.compiler.network.moments import moments_into
from kpcore.compiler.network.rewriting import rewritten
from kpcore.compiler.network.rows import LARGE_BATCH, Region
from kpcore.compiler.network.views import View
from kpcore.compiler.network.weights import Blocks, Weights
from kpcore.compiler.target import Target
from kpcore.errors import InputError
from kpcore.graph.value import OPERATORS, Array, Shape, Value, ancestry


def lower(
    outputs: Sequence[tuple[Value, View]],
    variables: Mapping[str, View | Weights],
    hold: Callable[[Array], View],
    target: Target,
) -> list[Launch]:
    """Compute each value into its view, which must be dense and not among those it depends on.

    `hold` finds a constant a lasting place.
    """
    if target.runs_shaders:
        values = rewritten([value for value, _ in outputs])
        outputs = [(value, place) for value, (_, place) in zip(values, outputs, strict=True)]
    order = ancestry(value for value, _ in outputs)
    lowering = _Lowering(variables, hold, target, scans.tapes_for(order))
    phases = regions.phases(order) if target.fused_bytes else [regions.Phase(order, 0, {})]
    phases = [_if_it_fits(phase, outputs, phases, target) for phase in phases]
    uses = _uses(outputs, phases)
    places = {_unshaped(value): place for value, place in outputs}
    grouping = Grouping.of(phases, uses) if target.runs_shaders else Grouping()
    for phase in phases:
        if phase.members:
            lowering.fuse(phase, _uses(outputs, phases, without=phase), places)
            continue
        for value in phase.values:
            if value in grouping.launched:
                lowering.add_group(grouping.launched[value])
            elif uses[value] and value not in grouping.absorbed:
                lowering.add(value, shared=uses[value] > 1 and value not in grouping.inlined)
    for value, place in outputs:
        lowering.deliver(value, place)
    return lowering.launches


def _uses(
    outputs: Sequence[tuple[Value, View]],
    phases: Sequence[regions.Phase],
    without: regions.Phase | None = None,
) -> Counter[Value]:
    """How many consumers each value has. A region does without the transposes in its products."""
    uses = Counter(value for value, _ in outputs)
    for phase in reversed(phases):
        if phase is without:
            break
        for value in reversed(phase.values):
            member = phase.members.get(value)
            if uses[value] and (member or not phase.members):
                uses.update(set(member.needs if member else value.inputs))
    return uses


def _if_it_fits(
    phase: regions.Phase,
    outputs: Sequence[tuple[Value, View]],
    phases: Sequence[regions.Phase],
    target: Target,
) -> regions.Phase:
    if not phase.members:
        return phase
    # Later regions may yet be given up, so count on their needing all that they could.
    cautious = [other if other is phase else other._replace(members={}) for other in phases]
    trial = Region(phase, _uses(outputs, cautious, without=phase), lambda v, _: View.dense(v.shape))
    return phase if trial.program(target) else phase._replace(members={})


def _unshaped(value: Value) -> Value:
    while value.op == "reshape":
        (value,) = value.inputs
    return value


class _Lowering:
    def __init__(
        self,
        variables: Mapping[str, View | Weights],
        hold: Callable[[Array], View],
        target: Target,
        tapes: Mapping[tuple[Value, ...], View],
    ) -> None:
        self.launches: list[Launch] = []
        self._variables, self._hold, self._target = variables, hold, target
        self._terms: dict[Value, Term] = {}
        self._walks: dict[Value, Shape] = {}
        """For a reshaped term, the shape that its views still have."""
        self._constants: dict[Value, Array] = {}
        self._weights: dict[Value, Weights] = {}
        self._tapes = tapes
        self._scanned: set[tuple[Value, ...]] = set()
        """The inputs of each recurrence that has its launch, which fills its tape."""
        self._convolutions = Convolutions(
            target, self.launches.append, hold, self._term, self._dense, self._in_place
        )

    def add(self, value: Value, shared: bool) -> None:
        if value in self._terms:
            return
        if value.op == "variable":
            given = self._variables[value.attributes["name"]]
            if isinstance(given, Weights):
                self._weights[value] = given
            else:
                self._terms[value] = given
        elif weights := self._as_weights(value):
            self._weights[value] = weights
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
                "scatter": self._scatter,
                "scan": self._scan,
            }
            self._terms[value] = rules[OPERATORS[value.op].kernel](value)
            if shared:
                self._stored(value)

    def fuse(
        self, phase: regions.Phase, wanted: Collection[Value], places: Mapping[Value, View]
    ) -> None:
        def outside(value: Value, is_matrix: bool) -> View | float:
            if not is_matrix and isinstance(term := self._term(value), float):
                return term
            view = self._stored(value)
            *_, pitch, step = (0, 0, *view.strides)
            if is_matrix:
                usable = step == 1 or (pitch == 1 and phase.rows < LARGE_BATCH)
                usable |= bool(self._target.matrix_side)
            else:
                usable = step <= 1 or view.shape[-1] == 1
            return view if usable else self._emit(view, View.dense(view.shape))

        region = Region(phase, wanted, outside)
        self.launches += region.launches(places, self._target)
        self._terms |= region.results

    def add_group(self, group: Group) -> None:
        """One launch for a group that reduces along its rows."""
        width, terms = group.root.shape[-1], dict[Value, Term]()
        rows = max((value.shape[:-1] for value in group.members), key=long_axes)

        def term(source: Value, consumer: Value) -> Term:
            if source in terms:
                return terms[source]
            if source.size == 1 and isinstance(number := self._term(source), float):
                return number
            shape = (*(source if consumer.op in ALIASES else consumer).shape[:-1], width)
            view = self._stored(source).expand(shape)
            return view.reshape((*rows, width)) or _as(
                self._emit(view, View.dense(shape)), (*rows, width)
            )

        if group.scores:
            left, right = map(self._stored, group.scores.inputs)
            terms[group.scores] = Product(0, left, right, (*group.scores.shape, left.shape[-1]))  # type: ignore[arg-type]
        for value in sorted(group.members, key=lambda value: value.serial):
            arguments = tuple(term(source, value) for source in value.inputs)
            code = ROW_REDUCTIONS.get(value.op, OPERATORS[value.op].code)
            terms[value] = arguments[0] if value.op in ALIASES else Step(code, arguments)
        chain = Chain(terms[group.root], (*rows, width))
        if group.mixing:
            values, keep = masked_rows(group.mixing.inputs[1])
            views = self._stored(values), self._dense(keep) if keep else None
            launch = rowwise.attention(chain, *views, self._target)
        else:
            launch = rowwise.rowwise_into(chain, View.dense(group.root.shape), self._target)
        self.launches.append(launch)
        self._terms[group.mixing or group.root] = launch.writes[0]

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

    def _as_weights(self, value: Value) -> Weights | None:
        """If it only widens weights, or views them."""
        source = self._weights.get(value.inputs[0]) if value.inputs else None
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
        weights = self._weights.get(value)
        is_plain = weights and weights.view.is_dense and not weights.factors
        return weights if weights and is_plain else self._dense(value)

    def _widened(self, weights: Weights) -> View:
        """A copy of the stretch of weights that a view reaches, under the same view."""
        first, end = weights.view.span
        out = View.dense(((end - first) // 4,))
        self.launches.append(kernels.widen_into(weights, out))
        return replace(weights.view, block=out.block, start=0)

    def _folds(self, value: Value) -> bool:
        # Folding a broadcast would trade a few stored numbers for many.
        known = all(source in self._constants for source in value.inputs)
        return known and value.size <= sum(source.size for source in value.inputs)

    def _term(self, value: Value) -> Term:
        if value in self._weights:
            return self._stored(value)
        if value in self._terms:
            return self._stored(value) if value in self._walks else self._terms[value]
        data = self._constants[value]
        return float(data.item()) if data.size == 1 else self._hold(data)

    def _stored(self, value: Value) -> View:
        if value in self._constants:
            return self._hold(self._constants[value])
        if value in self._weights and value not in self._terms:
            self._terms[value] = self._widened(self._weights[value])
        term = self._terms[value]
        if not isinstance(term, View):
            stored = self._emit(term, View.dense(self._walks.pop(value, value.shape)))
            term = self._terms[value] = _as(stored, value.shape)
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

    def _map_reshaped(self, value: Value) -> Term | None:
        """Join a reshaped term's chain, by walking the other operands in its shape."""
        walk = next((self._walks[item] for item in value.inputs if item in self._walks), None)
        tensors = [item for item in value.inputs if item.size > 1 or item not in self._constants]
        if walk is None or any(item.shape != value.shape for item in tensors):
            return None
        terms: list[Term] = []
        for source in value.inputs:
            if self._walks.get(source) == walk:
                terms.append(self._terms[source])
            elif (term := _reshaped(self._term(source), source.shape, walk)) is not None:
                terms.append(term)
            else:
                return None
        step = Step(OPERATORS[value.op].code, tuple(terms))
        if not Chain(step, walk).fits("map"):
            return None
        self._walks[value] = walk
        return step

    def _map(self, value: Value) -> Term:
        if joined := self._map_reshaped(value):
            return joined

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
        if source.shape == value.shape and value.op in regions.KEEP_ORDER:
            return self._term(source)
        term = self._terms.get(source)
        if value.op == "reshape" and isinstance(term, Step | Product):
            if not Chain(term, source.shape).products:
                self._walks[value] = self._walks.get(source, source.shape)
                return term
            # A product's results are numbered row by row, whatever their shape.
            reshaped = _reshaped(term, source.shape, value.shape)
            if reshaped and Chain(reshaped, value.shape).fits("product"):
                return reshaped
        return _moved(self._stored(source), value) or _as(self._dense(source), value.shape)

    def _reduce(self, value: Value) -> Term:
        (source,) = value.inputs
        if source.shape == value.shape:
            return self._term(source)
        if "moments" in value.attributes:
            self.launches += moments_into(self._dense(source), out := View.dense(value.shape))
            return out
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
        first, second = value.inputs
        if value.op == "matmul":
            on_left, on_right = (self._in_place(item, _is_matrix) for item in value.inputs)
            left = on_left.view if on_left and not on_right else self._matrix(first)
            right = on_right.view if on_right else self._matrix(second)
            *stack, rows, columns = value.shape
            whole = math.prod(stack), rows, columns, left.shape[-1]
            return Product(code, left, right, whole, weights=on_right or on_left)
        return self._convolutions.product(value)

    def _in_place(
        self, value: Value, suits: Callable[[View], bool] = lambda view: view.is_dense
    ) -> Weights | None:
        """Its weights, if a kernel can read them where they lie."""
        weights = self._weights.get(value)
        return weights if weights and suits(weights.view) else None

    def _matrix(self, value: Value) -> View:
        view = self._stored(value)
        return view if _is_matrix(view) else self._dense(value)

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
        (table, indices), out = value.inputs, View.dense(value.shape)
        if weights := self._in_place(table):
            launch = kernels.widen_into(weights, out, self._dense(indices))
        else:
            launch = kernels.gather_into(self._dense(table), self._dense(indices), out)
        self.launches.append(launch)
        return out

    def _scatter(self, value: Value) -> Term:
        values, indices = map(self._dense, value.inputs)
        out = View.dense(value.shape)
        self.launches += scatters.scatter_into(values, indices, out, self._target)
        return out

    def _scan(self, value: Value) -> Term:
        op, inputs = value.op, value.inputs
        if op in scans.FORWARD_OF:
            slopes, inputs = inputs[0], inputs[1:]
            if inputs not in self._scanned:
                self._scan(Value(scans.FORWARD_OF[op], slopes.shape, inputs))
            views = list(map(self._dense, (slopes, *inputs[1:])))
        else:
            views = list(map(self._dense, inputs))
            self._scanned.add(inputs)
        out = View.dense(value.shape)
        self.launches += scans.scan_into(op, views, self._tapes.get(inputs), out, self._target)
        return out


def _is_matrix(view: View) -> bool:
    """Whether its rows or its columns are runs in memory, as the product kernels need."""
    return not products.is_turned(view) or view.strides[-2] == 1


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


def _as(dense: View, shape: Shape) -> View:
    return View.dense(shape, dense.block, dense.start)
