"""`FreeGraph`: a graph with free lengths, and the few sizes that it is compiled for.

A call is padded to the smallest sizes that hold it. The batch has buckets of its own. All other
lengths share one, except those that are 1, as a single new token beside a long past is.
"""

from __future__ import annotations

import bisect
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from kpcore.compiler.sizes import power_of_two_above, round_up
from kpcore.errors import InputError
from kpcore.graph.batching import row_axes
from kpcore.graph.lengths import Lengths, free, frees_in, has_free, name_of, names_in
from kpcore.graph.padding import Padding
from kpcore.graph.value import Shape, Value, apply, variable

SHORTEST_BUCKET = 16
DEFAULT_BOUND = 512


class Rows(NamedTuple):
    """A batch whose rows do not affect each other, so that it can run in passes."""

    name: str
    input_axes: Mapping[str, int]
    output_axes: Mapping[str, int]
    """The other inputs and outputs are the same for every pass."""


class PaddedGraph(NamedTuple):
    inputs: Mapping[str, Shape]
    outputs: Mapping[str, Value]
    """Less those that are carried."""
    inexact: Value | None
    state: Mapping[str, Value]
    """The next value of each carried input."""


@dataclass(frozen=True, eq=False)
class FreeGraph:
    inputs: Mapping[str, Shape]
    outputs: Mapping[str, Value]
    inexact: Value | None = None
    """One number, which is zero unless the outputs cannot be trusted."""
    carry: Mapping[str, str] = field(default_factory=dict)
    """For an output, the input that it feeds in the next call."""
    bounds: Mapping[str, int] = field(default_factory=dict)
    """Those that the user set."""

    @cached_property
    def rows(self) -> Rows | None:
        for name, least in frees_in(*self._lengths):
            length = free(name, least)
            held = {key: own for key, own in self.inputs.items() if name in names_in(*own)}
            is_alone = all(
                [n for n in own if name in names_in(n)] == [length] for own in held.values()
            )
            if is_alone and least and (axes := row_axes([*self.outputs.values()], length)):
                given = {key: own.index(length) for key, own in held.items()}
                made = {key: axes[value] for key, value in self.outputs.items() if value in axes}
                return Rows(name, given, made)
        return None

    @cached_property
    def batch(self) -> str:
        """The name of its batch's length, or nothing."""
        first = next((shape for shape in self.inputs.values() if has_free(shape)), ())
        return self.rows.name if self.rows else name_of(first[0]) if has_free(first[1:]) else ""

    @cached_property
    def names(self) -> list[str]:
        """Its other free lengths."""
        return [name for name in names_in(*self._lengths) if name != self.batch]

    @cached_property
    def takes_images(self) -> bool:
        """Whether one input has several free axes besides the batch."""
        counts = (
            sum(bool({*names_in(n)} - {self.batch}) for n in own) for own in self.inputs.values()
        )
        return max(counts, default=0) > 1

    @cached_property
    def growing(self) -> dict[int, str]:
        """Each length that a state grows to in a call, and the name of the one that it had."""
        pairs = (
            pair
            for output, name in self.carry.items()
            for pair in zip(self.outputs[output].shape, self.inputs[name], strict=True)
        )
        return {new: name_of(old) for new, old in pairs if new != old}

    @cached_property
    def buckets(self) -> list[int]:
        """The sizes up to the bounds."""
        top = max((self.bounds.get(name, DEFAULT_BOUND) for name in self.names), default=0)
        powers = (SHORTEST_BUCKET << step for step in range(top.bit_length()))
        return [*(size for size in powers if size < top), top]

    def require_room(self, lengths: Lengths) -> None:
        """A state grows in its own place, which is only as long as the bound of its length."""
        for grown, name in self.growing.items():
            if name in self.bounds and lengths[grown] > self.bounds[name]:
                raise InputError(
                    f"The carried state would grow to {name} = {lengths[grown]:,}, beyond its "
                    f"bound of {self.bounds[name]:,}. Call reset_state(), or import the model "
                    "with larger max_lengths."
                )

    def ones_in(self, lengths: Lengths) -> frozenset[str]:
        """The lengths that get no padding. One that is alone is padded even from 1."""
        ones = [name for name in self.names if lengths.by_name[name] == 1]
        return frozenset(ones if len(self.names) > 1 else ()).difference(self.growing.values())

    def bucket_for(self, lengths: Lengths) -> int:
        own = [*map(lengths.by_name.__getitem__, self.names), *lengths.shape(self.growing)]
        longest = max(own, default=0)
        if longest <= self.buckets[-1]:
            return self.buckets[bisect.bisect_left(self.buckets, longest)]
        # Beyond the default bound, sizes are at most a quarter too large.
        return round_up(longest, max(power_of_two_above(longest) // 8, 1))

    def sizes(self, rows: int, ones: Collection[str], bucket: int) -> dict[str, int]:
        found = {n: 1 if n in ones else min(bucket, self.bounds.get(n, bucket)) for n in self.names}
        return found | ({self.batch: rows} if self.batch else {})

    def padded(self, sizes: Mapping[str, int], exact: Iterable[str] = ()) -> PaddedGraph:
        """The lengths in `exact`, and those with room for just 1, are taken to fill their room."""
        ones = (name for name, size in sizes.items() if size == 1)
        fixed = {*exact, *ones}.difference(self.growing.values())
        padding = Padding(sizes, fixed, {new: sizes[old] for new, old in self.growing.items()})
        outputs = dict(zip(self.outputs, padding.of([*self.outputs.values()]), strict=True))
        (inexact,) = padding.of([self.inexact]) if self.inexact else [None]
        state = {name: outputs.pop(output) for output, name in self.carry.items()}
        for output, name in self.carry.items():
            # A call that cannot be trusted leaves the state as it was. Appending to it does too.
            if inexact and not _appends(self.outputs[output], name):
                flag, old = inexact.reshape(), variable(name, state[name].shape)
                state[name] = apply("mask", old, flag) + apply(
                    "mask", state[name], apply("equal", flag, 0)
                )
        inputs = {name: padding.shape(shape) for name, shape in self.inputs.items()}
        return PaddedGraph(inputs, outputs, inexact, state)

    @property
    def _lengths(self) -> list[int]:
        return list(dict.fromkeys(n for shape in self.inputs.values() for n in shape))


def _appends(value: Value, name: str) -> bool:
    return value.op == "concatenate" and value.inputs[0].attributes.get("name") == name
