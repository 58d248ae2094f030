"""Reads another tool's policy: which inputs are observations, and where its actions come from.

Tools run a policy for one agent at a time, so it is lowered for one row. Where the file picks or
draws a choice from scores, those scores stand in for it, so that a brain can apply masks and a
temperature, and give probabilities.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.value import Shape, Value, ancestry
from kpcore.onnx.operators.lowering import Lowered, lower, unknown
from kpcore.onnx.operators.program import Port, Program, Step
from kpcore.onnx.operators.rows import declared, is_free
from kpcore.onnx.operators.tensor import FLOAT, NeedsNumpy, Tensor, join, known, op

_STATE = re.compile(r"state_?(in|out)|recurrent|rnn|memory|hidden|^[hc]_?(in|out|0|n|x)$")
_VIEWS = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_LOWEST_SCORE = -1e30

Kind = Literal["columns", "numbers", "scores", "drawn"]
"""What some outputs are.

- "columns": whatever the declared actions take, in their order.
- "numbers": all the actions that are not choices.
- "scores": the logits of one choice, of which the file takes the largest.
- "drawn": the logits of one choice, from which the file draws.
"""


class Part(NamedTuple):
    kind: Kind
    values: Tensor


class Observation(NamedTuple):
    name: str
    shape: Shape
    """For one agent."""
    takes_bytes: bool
    """Whether the white of an image is 255."""


@dataclass(frozen=True)
class PolicyForm:
    observations: Sequence[Observation]
    """A mask of actions is among them."""
    states: Sequence[str]
    """The inputs that are fed from the previous decision."""
    variables: Mapping[str, Value]
    """For one agent: the observations, the states, and the keys if it draws."""
    parts: Sequence[tuple[Kind, int]]
    """With the width of each."""
    row: Value
    """The parts, and then the next value of each state."""


def policy_form(source: Program, fixed: Mapping[str, Tensor]) -> PolicyForm:
    """Raises an InputError that says why, if the device cannot compute it."""
    try:
        return _form(source, fixed)
    except NeedsNumpy as need:
        raise InputError(f"The policy needs numpy, because {need}.") from need


def _form(source: Program, fixed: Mapping[str, Tensor]) -> PolicyForm:
    program = source.keyed()
    inputs = unknown(program, _shapes_for_one(program))
    read = {source.echoes.get(name, name) for step in source.steps for name in step.reads}
    ports = [port for port in source.real_inputs if port.name in read and inputs[port.name].size]
    if not ports:
        raise InputError("The model computes nothing from an input, so it is not a policy.")
    # The rest are handed back, or only give the number of rows.
    idle = (port for port in source.inputs if port not in ports)
    inputs |= {name: known(np.zeros(inputs[name].shape), dtype) for name, dtype, _ in idle}
    lowered = lower(program.runnable, {**inputs, **fixed})
    reader = _Reader(program, lowered)
    outputs = [port.name for port in source.outputs if port.name in source.varying]
    actions = _action_outputs(source, outputs, ports)
    spare = {n: lowered.tensors[n] for n in outputs if n in lowered.tensors and n not in actions}
    states = _states({port.name: inputs[port.name] for port in ports}, spare)
    parts = [part for name in actions for part in reader.parts(name)]
    results = [*(part.values for part in parts), *states.values()]
    row = join([item.reshape(1, item.size).retyped(FLOAT) for item in results], 1).value
    observations = [
        Observation(port.name, _without_batch(inputs[port.name].shape), reader.takes_bytes(port))
        for port in ports
        if port.name not in states
    ]
    variables = {name: item.data for name, item in inputs.items() if isinstance(item.data, Value)}
    if not {variables[item.name] for item in observations}.intersection(ancestry([row])):
        raise InputError("The model's actions do not depend on an observation.")
    return PolicyForm(observations, [*states], variables, [(k, v.size) for k, v in parts], row)


class _Reader:
    """Finds out what inputs and outputs mean from the steps next to them."""

    def __init__(self, program: Program, lowered: Lowered) -> None:
        self._lowered = lowered
        self._makers = {step.outputs[0]: step for step in program.runnable if not step.when}

    def tensor(self, name: str) -> Tensor:
        if name not in self._lowered.tensors:
            step, reason = next(iter(self._lowered.tail.items()))
            raise InputError(f"The policy's {step} runs only in numpy, because {reason}.")
        return self._lowered.tensors[name]

    def parts(self, output: str) -> list[Part]:
        kind: Kind = "numbers" if output.endswith("continuous_actions") else "columns"
        return self._choices(output) or [Part(kind, self.tensor(output))]

    def takes_bytes(self, port: Port) -> bool:
        """Whether an input is of bytes, or is divided by 255 before anything else."""
        views = {port.name}
        for step in self._makers.values():
            if views.intersection(step.inputs[:1]) and step.op in (*_VIEWS, "Transpose"):
                views.add(step.outputs[0])
            elif views.intersection(step.inputs[:1]) and step.op in ("Div", "Mul"):
                other, wanted = self.tensor(step.inputs[1]), 255 if step.op == "Div" else 1 / 255
                if other.known and np.allclose(other.setting, wanted, rtol=1e-3):
                    return True
        return port.dtype == np.uint8

    def _choices(self, name: str) -> list[Part]:
        """Nothing, unless it holds a choice that was made from scores."""
        step, shape = self._makers.get(name), self.tensor(name).shape
        if step is None:
            return []
        if step.op in _VIEWS:
            return self._choices(step.inputs[0])
        if step.op == "Concat" and math.prod(shape[: step.attributes["axis"]]) == 1:
            found = [self._choices(source) for source in step.inputs]
            each = zip(found, step.inputs, strict=True)
            joined = [own or [Part("columns", self.tensor(source))] for own, source in each]
            return [part for own in joined for part in own] if any(found) else []
        if step.op == "Multinomial" and math.prod(shape) == 1:
            return [Part("drawn", self._scores(step.inputs[0]))]
        if step.op == "ArgMax" and self._is_on_last_axis(step, 0):
            scores, count = self._scores(step.inputs[0]), math.prod(shape)
            rows = scores.reshape(count, scores.shape[-1])
            return [Part("scores", rows.slice(0, row, row + 1)) for row in range(count)]
        return []

    def _scores(self, name: str) -> Tensor:
        return op("maximum", self._logits(name).retyped(FLOAT), _LOWEST_SCORE)

    def _logits(self, name: str) -> Tensor:
        """It as it is, unless it holds probabilities or their logarithms."""
        step = self._makers.get(name)
        if step and step.op == "Softmax" and self._is_on_last_axis(step, -1):
            return self.tensor(step.inputs[0])
        if step and step.op == "Log" and self._holds_probabilities(step.inputs[0]):
            return self._logits(step.inputs[0])
        if self._holds_probabilities(name):
            return op("log", op("maximum", self.tensor(name), 1e-30))
        return self.tensor(name)

    def _holds_probabilities(self, name: str) -> bool:
        """Some tools multiply them by a mask, and divide them by their sum."""
        step = self._makers.get(name)
        if step and step.op in ("Mul", "Div"):
            return self._holds_probabilities(step.inputs[0])
        return step is not None and step.op == "Softmax"

    def _is_on_last_axis(self, step: Step, default: int) -> bool:
        source = self.tensor(step.inputs[0])
        return bool(source.axis(step.attributes.get("axis", default)) == source.rank - 1)


def _shapes_for_one(program: Program) -> dict[str, Shape]:
    for port in program.real_inputs:
        if port.shape is None:
            raise InputError(f"The policy does not give the shape of its input {port.name!r}.")
    if not is_free(program) and all(len(port.shape or ()) > 1 for port in program.real_inputs[:1]):
        return declared(program, {}).shapes_for(1)
    return {
        name: tuple(1 if isinstance(n, str) else n for n in shape or ())
        for name, _, shape in program.inputs
    }


def _without_batch(shape: Shape) -> Shape:
    return (shape[1:] if shape[:1] == (1,) else shape) or (1,)


def _action_outputs(program: Program, outputs: list[str], inputs: Sequence[Port]) -> list[str]:
    """Deterministic ones where there is a choice."""
    # Unity ML-Agents gives numbers and choices apart.
    names = [f"{kind}_actions" for kind in ("continuous", "discrete")]
    names = [f"deterministic_{n}" if f"deterministic_{n}" in outputs else n for n in names]
    if found := [name for name in names if name in outputs]:
        return found
    # Sample Factory gives each action of a mixed space apart, and names only the first.
    if outputs[:1] == ["output_actions"]:
        return outputs[: len(outputs) - any(port.name == "rnn_states" for port in inputs)]
    ranked = sorted(
        outputs,
        key=lambda name: (
            bool(_STATE.search(name.lower())),
            "deterministic" not in name,
            name != "output" and "action" not in name,
        ),
    )
    return ranked[:1] or [program.main_output]


def _states(inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """For each input that is a recurrent state, the output that gives its next value."""
    spare = sorted(outputs, key=lambda name: not _STATE.search(name.lower()))
    found: dict[str, Tensor] = {}
    for name in (name for name in inputs if _STATE.search(name.lower())):
        fitting = [output for output in spare if outputs[output].size == inputs[name].size]
        if fitting and len(found) + 1 < len(inputs):
            spare.remove(fitting[0])
            found[name] = outputs[fitting[0]]
    return found
