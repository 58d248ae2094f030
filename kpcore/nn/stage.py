"""`Stage`: runs a program on the device, in numpy where it must, and on the device again."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kpcore.compiler.buckets import FreeGraph
from kpcore.errors import InputError
from kpcore.graph.lengths import Lengths, name_of
from kpcore.graph.value import Array, Shape
from kpcore.nn.network import Network, Structure
from kpcore.onnx.operators.forms import Form, declared_shapes, form_for, general_form
from kpcore.onnx.operators.limits import MOST_ELEMENTS, require_size
from kpcore.onnx.operators.lowering import FOLLOWS, computed, stored
from kpcore.onnx.operators.program import Program
from kpcore.onnx.operators.split import Split
from kpcore.onnx.operators.tensor import EXACT, FLOAT, is_exact, known
from kpcore.runtime.backends import Backend
from kpcore.runtime.cache import MOST_ROUTES
from kpcore.runtime.inference import Inference
from kpcore.runtime.padded import Call, PaddedFunction, State, Where

MOST_FORMS = 24
NO_WORK = Backend("cpu", "numpy, because none of the model's nodes is work for a GPU.")
INEXACT = Backend(
    "cpu", f"numpy, because an integer overflowed or passed {EXACT:,}, or a NaN had to be sorted."
)


class Result(NamedTuple):
    outputs: dict[str, Array]
    """Less those that are carried."""
    backend: Backend
    state: State
    inference: Inference | None = None
    """The last plan that it ran."""


@dataclass(eq=False)
class _Variant:
    form: Form
    split: Split
    function: PaddedFunction | None
    """None if the device has nothing to do."""
    carries: bool
    """Whether that keeps the state."""
    rest: Stage | None = None

    @cached_property
    def note(self) -> str:
        """Ends a backend's reason."""
        causes = [(step, why) for step, why in self.split.tail.items() if why != FOLLOWS]
        count = len(self.split.tail) - 1
        more = f" So do {count:,} nodes after it." if count > 1 else " So does one more." * count
        return f" Its {causes[0][0]} runs in numpy, because {causes[0][1]}.{more}" if causes else ""


class _Route(NamedTuple):
    variant: _Variant
    lengths: Lengths
    call: Call | None


class Stage:
    """Any number of threads may call it, but only one at a time with a state."""

    def __init__(self, program: Program, structure: Structure, carry: Mapping[str, str]) -> None:
        self._program, self._structure, self._carry = program, structure, carry
        self._variants: list[_Variant] = []
        self._settings: tuple[str, ...] = ()
        """The inputs whose numbers decide shapes."""
        self._routes: dict[Hashable, _Route] = {}
        self._returned = [port for port in program.outputs if port.name not in carry]
        self._lock = threading.Lock()

    def run(
        self, network: Network, arrays: Mapping[str, Array], where: Where, state: State
    ) -> Result:
        """Between them, `arrays` and `state` have every input."""
        variant, lengths, call = self._route_for(arrays, state)
        split, backend, inference = variant.split, NO_WORK, None
        arrays = arrays if variant.carries else self._with_state(arrays, state)
        results: dict[str, Array] | None = {}
        if variant.function and call:
            sent = [name for name in split.sent if name in arrays]
            if not all(is_exact(arrays[name]) for name in sent):
                return self._in_numpy(network, arrays, state)
            given = {name: _floats(arrays[name]) for name in sent}
            own = state if variant.carries else State()
            results, own, compiled = variant.function(network.weights, given, call, where, own)
            state, backend = own if variant.carries else state, compiled.backend
            inference = compiled.runner if isinstance(compiled.runner, Inference) else None
        if results is None:
            return self._in_numpy(network, arrays, state)
        found = split.finish(results, arrays, network.weights, lengths)
        if split.rest:
            variant.rest = variant.rest or Stage(
                split.program_for_rest(self._program, found), self._structure, {}
            )
            later = variant.rest.run(network, found, where, State())
            found |= later.outputs
            if later.inference or not inference:
                backend, inference = later.backend, later.inference
        if variant.note and (inference or backend is NO_WORK):
            backend = replace(backend, reason=backend.reason + variant.note)
        return self._result(found, backend, state, inference)

    def _result(
        self, found: dict[str, Array], backend: Backend, state: State, inference: Inference | None
    ) -> Result:
        """The carried outputs that came back to the host become the state."""
        carried = {name: found.pop(out) for out, name in self._carry.items() if out in found}
        outputs = {
            name: found[name].astype(dtype, copy=False)
            for name, dtype, _ in self._returned
            if name in found
        }
        return Result(outputs, backend, State.of(carried) if carried else state, inference)

    def _with_state(self, arrays: Mapping[str, Array], state: State) -> Mapping[str, Array]:
        if not self._carry:
            return arrays
        types = {port.name: port.dtype for port in self._program.inputs}
        return {**arrays, **{n: x.astype(types[n], copy=False) for n, x in state.fetch().items()}}

    def _in_numpy(self, network: Network, arrays: Mapping[str, Array], state: State) -> Result:
        program = self._program
        tensors = stored(program, {**self._structure.constants, **network.weights})
        tensors |= {name: known(x) for name, x in self._with_state(arrays, state).items()}
        return self._result(
            computed(program.runnable, tensors, program.outputs), INEXACT, state, None
        )

    def _key(self, arrays: Mapping[str, Array], state: State) -> Hashable:
        given = self._with_state(arrays, state) if self._settings else arrays
        numbers = [given[name].tobytes() for name in self._settings]
        return *arrays, *[x.shape for x in arrays.values()], *state.shapes.values(), *numbers

    def _route_for(self, arrays: Mapping[str, Array], state: State) -> _Route:
        if route := self._routes.get(key := self._key(arrays, state)):
            return route
        with self._lock:
            variant, lengths = self._variant_for(arrays, state)
            function = variant.function
            if function and function.tensor_bound(lengths) > MOST_ELEMENTS:
                require_size([function.largest_tensor(lengths)])
            route = _Route(variant, lengths, function.call_for(lengths) if function else None)
            if len(self._routes) >= MOST_ROUTES:
                self._routes = {}
            # Lowering may have found inputs whose numbers must be part of the key.
            self._routes[self._key(arrays, state) if self._settings else key] = route
        return route

    def _variant_for(self, arrays: Mapping[str, Array], state: State) -> tuple[_Variant, Lengths]:
        shapes: dict[str, Shape] = {name: x.shape for name, x in arrays.items()} | {**state.shapes}
        broken = ""
        for variant in [*self._general, *self._variants]:
            form = variant.form
            lengths = form.lengths_of(shapes)
            has_settings = not form.settings or form.has_settings(self._with_state(arrays, state))
            if lengths is not None and has_settings:
                if not (own := form.broken_condition(lengths)):
                    return variant, lengths
                broken = broken or f"{own}, and it is given {_spelt(lengths)}"
        try:
            given = self._with_state(arrays, state)
            form = form_for(self._program, self._structure.tensors(), given)
        except InputError as error:
            raise InputError(f"For this model, {broken}. {error}") if broken else error from None
        self._settings = tuple({*self._settings, *form.settings})
        if len(self._variants) >= MOST_FORMS:
            self._variants, self._routes = self._variants[1:], {}
        self._variants.append(self._variant_of(form))
        lengths = form.lengths_of(shapes)
        assert lengths is not None
        return self._variants[-1], lengths

    @cached_property
    def _general(self) -> list[_Variant]:
        """The one for all usual lengths, if there is one."""
        with contextlib.suppress(InputError):
            shapes = declared_shapes(self._program, self._carry.values())
            form = general_form(self._program, self._structure.tensors(), shapes)
            if form.lowered.settings.isdisjoint(shapes):
                return [self._variant_of(form)]
        return []

    def _variant_of(self, form: Form) -> _Variant:
        split = Split.of(self._program, form)
        carries = bool(self._carry) and can_carry(form, split, self._carry)
        if not split.values:
            return _Variant(form, split, None, False)
        carry, bounds = self._carry if carries else {}, self._program.max_lengths
        graph = FreeGraph(form.inputs, split.values, split.inexact, carry, bounds)
        return _Variant(form, split, PaddedFunction(graph, self._structure.weight_shapes), carries)


def can_carry(form: Form, split: Split, carry: Mapping[str, str]) -> bool:
    """Whether the state can stay on the device: only that reads it, and it fits its own place."""
    if split.tail or any(source in carry.values() for _, source, _ in split.repeats):
        return False
    for output, name in carry.items():
        if output not in split.values or name not in split.sent:
            return False
        old, new = form.inputs[name], split.values[output].shape
        if len(old) != len(new) or not all(
            a == b or name_of(a) for a, b in zip(old, new, strict=True)
        ):
            return False
    return True


def _spelt(lengths: Lengths) -> str:
    return ", ".join(f"{name} = {size:,}" for name, size in lengths.by_name.items())


def _floats(array: Array) -> Array:
    if array.dtype != np.float64:
        return array.astype(FLOAT, copy=False)
    with np.errstate(all="ignore"):
        return array.astype(FLOAT)
