"""Finds the operators that one dispatch can do together, although some have several consumers.

A group has one result, its root. Nothing outside it reads its other members, so they need not be
stored. It holds elementwise operators, and sums and maxima along the last axis, as a softmax or a
layer normalisation does. Attention is such a group between two products.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kpcore.compiler.network.chain import MOST_OPERANDS, MOST_STEPS
from kpcore.compiler.network.kernels import GROUP
from kpcore.compiler.network.regions import Phase
from kpcore.graph.value import OPERATORS, Shape, Value

MOST_EACH = 16
"""The elements of a row that one invocation holds."""
MOST_ATTENTION_WORK = 1 << 24
"""Each query reads all the keys for itself, so more multiply-adds than this are faster in tiles."""
ALIASES = ("reshape", "stop_gradient")


@dataclass(eq=False)
class Group:
    root: Value
    members: set[Value] = field(default_factory=set)
    """With the root."""
    scores: Value | None = None
    """For attention: the product that it starts from."""
    mixing: Value | None = None
    """For attention: the product of the root with the values."""

    @property
    def reduces(self) -> bool:
        return any(OPERATORS[value.op].kernel == "reduce" for value in self.members)

    def private_sources(self, consumers: Mapping[Value, set[Value]]) -> list[Value]:
        """The results from outside that only it reads."""
        sources = {source for value in self.members for source in value.inputs} - self.members
        return [s for s in sources if s.inputs and s in consumers and consumers[s] <= self.members]

    def admits(self, value: Value) -> bool:
        """Whether it has an element for each of the root's, or one for each of the root's rows."""
        width = self.root.shape[-1]
        sizes: dict[Shape, int] = {(width,): self.root.size, (1,): self.root.size // width}
        if not value.inputs or sizes.get(value.shape[-1:]) != value.size:
            return False
        kernel, source = OPERATORS[value.op].kernel, value.inputs[0]
        if kernel == "reduce":
            is_along_rows = source.shape == (*value.shape[:-1], width) and value.shape[-1] == 1
            return is_along_rows and 1 < width <= GROUP * MOST_EACH
        return kernel == "map" or (value.op in ALIASES and source.shape[-1:] == value.shape[-1:])

    def fits(self) -> bool:
        """Whether a chain surely holds it."""
        steps = [value for value in self.members if value.op not in ALIASES]
        outside = {
            (source, value.shape[:-1])
            for value in self.members
            for source in value.inputs
            if source not in self.members
        }
        numbers = {source for source, _ in outside if source.size == 1}
        operands = sum(source.op != "constant" or source.size > 1 for source, _ in outside)
        return len(steps) + len(numbers) <= MOST_STEPS and operands <= MOST_OPERANDS

    def leave_epilogues(self, consumers: Mapping[Value, set[Value]]) -> None:
        """Give up the first steps on a product's result, which that product can take."""
        sources = self.private_sources(consumers)
        first = {value for value in sources if OPERATORS[value.op].kernel == "product"}
        for value in sorted(self.members - {self.root}, key=lambda value: value.serial):
            only_from_first = self.members.intersection(value.inputs) <= first
            follows = any(own in first and consumers[own] == {value} for own in value.inputs)
            if follows and only_from_first and OPERATORS[value.op].kernel != "reduce":
                first.add(value)
        self.members -= first


@dataclass(eq=False)
class Grouping:
    launched: dict[Value, Group] = field(default_factory=dict)
    """The groups that reduce, by their results. Each is a launch."""
    absorbed: set[Value] = field(default_factory=set)
    """What else those launches compute."""
    inlined: set[Value] = field(default_factory=set)
    """In the other groups, what ends up in one chain and so is not stored."""

    @classmethod
    def of(cls, phases: Sequence[Phase], uses: Mapping[Value, int]) -> Grouping:
        """Of what lies outside the regions. `uses` counts each value's consumers, there too."""
        outside = (value for phase in phases if not phase.members for value in phase.values)
        order = [value for value in dict.fromkeys(outside) if uses[value]]
        readers = defaultdict[Value, set[Value]](set)
        for value in order:
            for source in value.inputs:
                readers[source].add(value)
        consumers = {value: readers[value] for value in order if len(readers[value]) == uses[value]}
        found = cls()
        for value in reversed(order):
            if (
                value.inputs
                and value.shape
                and not (value in found.absorbed or value in found.inlined)
            ):
                is_map = OPERATORS[value.op].kernel == "map"
                if group := _grown(value, consumers) if is_map else _attention(value, consumers):
                    found._add(group, consumers)
        return found

    def _add(self, group: Group, consumers: Mapping[Value, set[Value]]) -> None:
        if group.reduces:
            if not group.mixing:
                group.leave_epilogues(consumers)
            self.launched[group.mixing or group.root] = group
            self.absorbed.update(group.members, filter(None, [group.scores]))
        else:
            products = (
                own
                for own in group.private_sources(consumers)
                if OPERATORS[own.op].kernel == "product"
            )
            self.inlined.update(group.members - {group.root}, products)


def long_axes(shape: Shape) -> int:
    return sum(length > 1 for length in shape)


def masked_rows(value: Value) -> tuple[Value, Value | None]:
    """A stack of matrices without the mask of its rows, and that mask, if it has one."""
    if value.op == "mask":
        x, keep = value.inputs
        if (
            x.shape == value.shape
            and keep.shape[-2:] == (x.shape[1], 1)
            and keep.size == x.shape[1]
        ):
            return x, keep
    return value, None


def _grown(root: Value, consumers: Mapping[Value, set[Value]]) -> Group:
    group, waiting, seen = Group(root), [(-root.serial, root)], {root}
    while waiting:
        _, value = heapq.heappop(waiting)
        is_private = value in consumers and consumers[value] <= group.members
        if value is not root and not (is_private and group.admits(value)):
            continue
        group.members.add(value)
        if value is not root and not group.fits():
            group.members.remove(value)
            continue
        for source in set(value.inputs) - seen:
            seen.add(source)
            heapq.heappush(waiting, (-source.serial, source))
    return group


def _attention(mixing: Value, consumers: Mapping[Value, set[Value]]) -> Group | None:
    if mixing.op != "matmul" or len(mixing.shape) != 3:
        return None
    shares, values = mixing.inputs
    width = mixing.shape[2]
    if width % 4 or width > 4 * GROUP or shares.size * width > MOST_ATTENTION_WORK:
        return None
    if shares is values or consumers.get(shares) != {mixing} or not Group(shares).admits(shares):
        return None
    group = _grown(shares, consumers)
    products = [
        source
        for source in group.private_sources(consumers)
        if (source.op, source.shape) == ("matmul", shares.shape)
        and source.inputs[0].shape[2] <= min(4 * GROUP, MOST_ATTENTION_WORK // source.size)
    ]
    if len(products) != 1 or not group.reduces:
        return None
    group.scores, group.mixing = products[0], mixing
    return group
