"""Turns a graph into launches, and decides which operators share one.

A region of narrow layers (regions.py) becomes one launch where the target allows, and so does a
group that reduces along its rows (groups.py). rules.py lowers every other value by itself.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

from kpcore.compiler.network import regions, rowwise
from kpcore.compiler.network.chain import ROW_REDUCTIONS, Chain, Product, Step, Term
from kpcore.compiler.network.groups import ALIASES, Group, Grouping, long_axes, masked_rows
from kpcore.compiler.network.image_patterns import with_image_patterns
from kpcore.compiler.network.kernels import Launch
from kpcore.compiler.network.rows import LARGE_BATCH, Region
from kpcore.compiler.network.rules import Rules
from kpcore.compiler.network.terms import Terms
from kpcore.compiler.network.views import View
from kpcore.compiler.network.weights import Weights
from kpcore.compiler.target import Target
from kpcore.graph.value import OPERATORS, Array, Value, ancestry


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
        values = with_image_patterns([value for value, _ in outputs])
        outputs = [(value, place) for value, (_, place) in zip(values, outputs, strict=True)]
    order = ancestry(value for value, _ in outputs)
    terms = Terms(target, hold)
    rules = Rules(terms, variables, order)
    phases = regions.phases(order) if target.fused_bytes else [regions.Phase(order, 0, {})]
    phases = [_if_it_fits(phase, outputs, phases, target) for phase in phases]
    uses = _uses(outputs, phases)
    places = {_unshaped(value): place for value, place in outputs}
    grouping = Grouping.of(phases, uses) if target.runs_shaders else Grouping()
    for phase in phases:
        if phase.members:
            _add_region(terms, phase, _uses(outputs, phases, without=phase), places)
            continue
        for value in phase.values:
            if value in grouping.launched:
                _add_group(terms, grouping.launched[value])
            elif uses[value] and value not in grouping.absorbed:
                rules.add(value, shared=uses[value] > 1 and value not in grouping.inlined)
    for value, place in outputs:
        terms.deliver(value, place)
    return terms.needed_launches()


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


def _add_region(
    terms: Terms, phase: regions.Phase, wanted: Collection[Value], places: Mapping[Value, View]
) -> None:
    """One launch for a run of narrow layers. It stores only the values that are `wanted`."""

    def outside(value: Value, is_matrix: bool) -> View | float:
        if not is_matrix and isinstance(term := terms.term(value), float):
            return term
        view = terms.stored(value)
        *_, pitch, step = (0, 0, *view.strides)
        if is_matrix:
            usable = step == 1 or (pitch == 1 and phase.rows < LARGE_BATCH)
            usable |= bool(terms.target.matrix_side)
        else:
            usable = step <= 1 or view.shape[-1] == 1
        return view if usable else terms.emit(view, View.dense(view.shape))

    region = Region(phase, wanted, outside)
    terms.launches += region.launches(places, terms.target)
    terms.made |= region.results


def _add_group(terms: Terms, group: Group) -> None:
    """One launch for a group that reduces along its rows."""
    width, parts = group.root.shape[-1], dict[Value, Term]()
    rows = max((value.shape[:-1] for value in group.members), key=long_axes)
    whole = (*rows, width)

    def term(source: Value, consumer: Value) -> Term:
        if source in parts:
            return parts[source]
        if source.size == 1 and isinstance(number := terms.term(source), float):
            return number
        shape = (*(source if consumer.op in ALIASES else consumer).shape[:-1], width)
        view = terms.stored(source).expand(shape)
        return view.reshape(whole) or terms.emit(view, View.dense(shape)).as_shape(whole)

    if group.scores:
        left, right = map(terms.stored, group.scores.inputs)
        parts[group.scores] = Product(0, left, right, (*group.scores.shape, left.shape[-1]))  # type: ignore[arg-type]
    for value in sorted(group.members, key=lambda value: value.serial):
        arguments = tuple(term(source, value) for source in value.inputs)
        code = ROW_REDUCTIONS.get(value.op, OPERATORS[value.op].code)
        parts[value] = arguments[0] if value.op in ALIASES else Step(code, arguments)
    chain = Chain(parts[group.root], whole)
    if group.mixing:
        values, keep = masked_rows(group.mixing.inputs[1])
        views = terms.stored(values), terms.dense(keep) if keep else None
        launch = rowwise.attention(chain, *views, terms.target)
    else:
        launch = rowwise.rowwise_into(chain, View.dense(group.root.shape), terms.target)
        terms.row_chains[launch.writes[0].block] = chain
    terms.launches.append(launch)
    terms.made[group.mixing or group.root] = launch.writes[0]
