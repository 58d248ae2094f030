"""`Form`: a program that is lowered once, for all the calls whose shapes it fits.

Each free axis of an input gets a free length. Where the program does not hold for just any, as when
a mask must be as long as the past and the new tokens together, one length is replaced by what it
must equal, and the program is lowered again.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.lengths import (
    Constrained,
    Free,
    Length,
    Lengths,
    assuming,
    free,
    frees_in,
    name_of,
    names_by_shape,
    spelt_condition,
)
from kpcore.graph.value import Array, Shape
from kpcore.onnx.operators.lowering import Lowered, lower, unknown
from kpcore.onnx.operators.program import Program
from kpcore.onnx.operators.tensor import Tensor, known


@dataclass(frozen=True, eq=False)
class Form:
    inputs: Mapping[str, Shape]
    """Those that something is computed from."""
    conditions: tuple[Length, ...]
    """Each must come to zero or more."""
    lowered: Lowered
    settings: Mapping[str, Array] = field(default_factory=dict)
    """The inputs whose numbers decide shapes, and the numbers that it was lowered for."""

    def lengths_of(self, shapes: Mapping[str, Shape]) -> Lengths | None:
        """None if these shapes do not fit, whatever the conditions."""
        given: list[Shape] = []
        for own, names in self._alike.items():
            shape, *others = set(map(shapes.__getitem__, names))
            if others or len(shape) != len(own):
                return None
            given.append(shape)
        sizes = [size for shape in given for size in shape]
        lengths = Lengths({own.name: sizes[place] for place, own in self._frees})
        if any(sizes[place] < own.least for place, own in self._frees):
            return None
        return lengths if list(map(lengths.shape, self._alike)) == given else None

    def broken_condition(self, lengths: Lengths) -> str:
        """The first that these lengths break, in words, or nothing."""
        return next((spelt_condition(own) for own in self.conditions if lengths[own] < 0), "")

    def has_settings(self, arrays: Mapping[str, Array]) -> bool:
        return all(np.array_equal(arrays[name], own) for name, own in self.settings.items())

    @cached_property
    def _alike(self) -> dict[Shape, list[str]]:
        return names_by_shape(self.inputs)

    @cached_property
    def _frees(self) -> list[tuple[int, Free]]:
        """Each length that is a whole axis, with its place among all the axes of `_alike`."""
        axes = enumerate(length for shape in self._alike for length in shape)
        return [(place, frees_in(length)[0]) for place, length in axes if name_of(length)]


def declared_shapes(program: Program, carried: Collection[str] = ()) -> dict[str, Shape]:
    """With a free length for each name. Those that only carried inputs have may be zero."""
    for port in program.real_inputs:
        if port.shape is None:
            raise InputError(f"The file does not give the shape of its input {port.name!r}.")
    empty = growing_names(program, carried)
    return {
        name: tuple(free(n, int(n not in empty)) if isinstance(n, str) else n for n in shape or ())
        for name, _, shape in program.real_inputs
    }


def growing_names(program: Program, carried: Collection[str]) -> set[str]:
    """The free axes of carried inputs that no other input has. They start at zero."""
    axes = [(port.name in carried, n) for port in program.real_inputs for n in port.shape or ()]
    own = {n for is_carried, n in axes if is_carried and isinstance(n, str)}
    return own.difference(n for is_carried, n in axes if not is_carried)


def general_form(
    program: Program, fixed: Mapping[str, Tensor], shapes: Mapping[str, Shape]
) -> Form:
    """For the usual lengths. It raises Constrained if one must be known in advance."""
    return _solved(program, fixed, shapes, None, {})


def form_for(
    program: Program,
    fixed: Mapping[str, Tensor],
    arrays: Mapping[str, Array],
    settings: Collection[str] = (),
) -> Form:
    """For one call, and for as many others as can be."""
    lengths: dict[str, int] = {}

    def length(declared: int | str, size: int) -> int:
        if isinstance(declared, int) or size == 0 or (size == 1 and not declared):
            return size
        # Axes of one name may differ after all. Those with no name are known by their sizes.
        is_own = declared and lengths.get(declared, size) == size
        lengths[name := declared if is_own else f"{declared or 'length'} {size}"] = size
        return free(name)

    given = {name: arrays[name].copy() for name in settings}
    exact = {port.name: arrays[port.name].shape for port in program.real_inputs}
    shapes = {
        name: exact[name]
        if name in given
        else tuple(map(length, shape or [""] * len(exact[name]), exact[name]))
        for name, _, shape in program.real_inputs
    }
    try:
        form = _solved(program, fixed, shapes, lengths, given)
    except InputError:
        # Any message is clearer with numbers in it.
        form = _solved(program, fixed, exact, {}, given)
    found = form.lowered.settings.intersection(exact).difference(settings)
    return form_for(program, fixed, arrays, [*settings, *found]) if found else form


def _solved(
    program: Program,
    fixed: Mapping[str, Tensor],
    shapes: Mapping[str, Shape],
    lengths: Mapping[str, int] | None,
    settings: Mapping[str, Array],
) -> Form:
    # A dummy is only ever handed back, so its shape does not matter.
    dummies: dict[str, Shape] = {port.name: () for port in program.inputs}
    while True:
        try:
            with assuming(lengths) as conditions:
                given = unknown(program, dummies | dict(shapes)) | dict(fixed)
                given |= {name: known(array) for name, array in settings.items()}
                lowered = lower(program.runnable, given)
            return Form(shapes, tuple(conditions), lowered, settings)
        except Constrained as need:
            replaced = Lengths(_remedy(need, lengths))
            shapes = {name: replaced.shape(shape) for name, shape in shapes.items()}


def _remedy(need: Constrained, lengths: Mapping[str, int] | None) -> dict[str, int]:
    """What to put in the place of some free lengths."""
    for name, solution in need.solutions:
        if lengths is None or Lengths(lengths)[solution] == lengths[name]:
            return {name: solution}
    if lengths is None:
        raise need
    # A length of 1 broadcasts, which may be all that was wrong.
    ones = {name: 1 for name in need.names if lengths[name] == 1}
    return ones or {name: lengths[name] for name in need.names}
