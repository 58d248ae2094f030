"""What the wrappers have in common: writing steps, and finding a model's inputs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kpcore.errors import InputError
from kpcore.graph.value import Array, Shape
from kpcore.onnx.operators.compressed import WIDEN
from kpcore.onnx.operators.program import Port, Program, Step, behind
from kpcore.onnx.operators.tensor import FLOAT, INDEX, TYPE_CODES, DType

TOKENS = "%tokens"
PER_CALL, LENGTH = "%count", "%length"
"""The names of free axes, which `Limits` bounds."""
MASK, POSITIONS, TYPE_IDS = "attention_mask", "position_ids", "token_type_ids"
_OPSET = 11
_USUAL_LENGTH, _MOST_TEXTS = 512, 8
_MOST_TYPES = 16
"""A table with no more rows than this is for types of token, and not for positions."""
_KEEP_VALUES = ("Identity", "Cast", "Reshape", "Flatten", "DequantizeLinear")


class Limits(NamedTuple):
    vocabulary: int
    """The number of tokens that the model knows."""
    max_length: int
    """The most tokens that a text may have."""
    per_call: int
    """The most texts to embed, or tokens to add to a text, in one call."""


@dataclass(frozen=True)
class Wrapped:
    program: Program
    constants: Mapping[str, Array]
    """Those that the new steps need, beside the model's own tensors."""
    limits: Limits
    carry: Mapping[str, str]
    """For an output, the input that it feeds in the next call."""


class Wrapper:
    """Collects the steps of a new program. Its methods give the name of what they make."""

    def __init__(self, model: Program, shapes: Mapping[str, Shape]) -> None:
        """`shapes` are those of the model's tensors."""
        self.model = model
        self.ids = _token_input(model)
        self.limits = _limits(model, self.ids, shapes)
        self.steps: list[Step] = []
        self._constants: dict[str, Array] = {}

    def step(self, op: str, *inputs: str | float, output: str = "", **attributes: Any) -> str:
        """A number among the inputs is a float32 constant."""
        names = tuple(item if isinstance(item, str) else self.constant(item) for item in inputs)
        output = output or f"%text/{op}{len(self.steps)}"
        self.steps.append(Step(op, _OPSET, names, (output,), attributes))
        return output

    def constant(self, numbers: ArrayLike, dtype: DType = FLOAT) -> str:
        name = f"%text/constant{len(self._constants)}"
        self._constants[name] = np.atleast_1d(np.asarray(numbers, dtype))
        return name

    def cast(self, name: str, dtype: DType = FLOAT, output: str = "") -> str:
        return self.step("Cast", name, to=TYPE_CODES[dtype], output=output)

    def length(self, name: str, axis: int) -> str:
        return self.step("Gather", self.step("Shape", name), self.constant(axis, INDEX))

    def filled(self, shape: str, number: int) -> str:
        return self.step("Expand", self.constant(number, INDEX), shape)

    def feed(self, mask: str, first: str, others: Collection[str] = ()) -> None:
        """Compute the model's inputs from `TOKENS`, whose first is at the position `first`.

        The caller sees to the `others`.
        """
        shape, end = self.step("Shape", TOKENS), self.step("Add", first, self.length(TOKENS, 1))
        positions = self.step("Range", first, end, self.constant(1, INDEX))
        sources = {
            self.ids.name: TOKENS,
            MASK: mask,
            POSITIONS: self.step("Expand", positions, shape),
            TYPE_IDS: self.filled(shape, 0),
        }
        for port in self.model.real_inputs:
            if port.name in sources:
                self.cast(sources[port.name], port.dtype, port.name)
            elif port.name not in others:
                raise InputError(
                    f"The model has the input {port.name!r}, which cannot be made from a text. "
                    f"It may have only {', '.join(sources)} and a cache."
                )

    def finish(
        self, inputs: list[Port], outputs: list[Port], per_call: int, carry: Mapping[str, str]
    ) -> Wrapped:
        steps = behind((port.name for port in outputs), self.steps)
        program = replace(self.model, inputs=tuple(inputs), steps=steps, outputs=tuple(outputs))
        limits = self.limits._replace(per_call=per_call)
        axes = (n for port in inputs for n in port.shape or () if isinstance(n, str))
        bounds = {name: per_call if name == PER_CALL else limits.max_length for name in axes}
        return Wrapped(replace(program, max_lengths=bounds), self._constants, limits, carry)


def _token_input(model: Program) -> Port:
    for port in model.real_inputs:
        is_ids = port.dtype.kind in "iu" and len(port.shape or ()) == 2
        if is_ids and port.name not in (MASK, POSITIONS, TYPE_IDS):
            return port
    raise InputError(
        f"The model takes {', '.join(map(Port.spelt, model.inputs[:4]))}, and no token ids of the "
        "shape (batch, length). Use a language model."
    )


def _tables(model: Program, shapes: Mapping[str, Shape]) -> Iterator[tuple[str, Shape]]:
    """The shape of each table that is looked up, after the name that its indices come from."""
    origins: dict[str, str] = {}
    widened = (step for step in model.steps if step.op == WIDEN)
    shapes = {**shapes, **{step.outputs[0]: step.attributes["shape"] for step in widened}}
    for step in model.steps:
        sources = [origins.get(name, name) for name in step.inputs]
        if step.op in _KEEP_VALUES and sources:
            origins[step.outputs[0]] = sources[0]
        elif "Gather" in step.op and sources[1:] and len(shapes.get(sources[0], ())) == 2:
            yield sources[1], shapes[sources[0]]


def _limits(model: Program, ids: Port, shapes: Mapping[str, Shape]) -> Limits:
    tables = list(_tables(model, shapes))
    words = next((shape for indices, shape in tables if indices == ids.name), None)
    if words is None:
        raise InputError(
            f"The model does not look {ids.name!r} up in a table. Use a language model."
        )
    batch, bounds = str((ids.shape or ())[0]), dict(model.max_lengths)
    rows = bounds.pop(batch, _MOST_TEXTS)
    # A model that has a vector for each position cannot go beyond the last of them.
    others = [shape[0] for key, shape in tables if key != ids.name and shape[1] == words[1]]
    positions = [count for count in others if count > _MOST_TYPES]
    return Limits(words[0], min([max(bounds.values(), default=_USUAL_LENGTH), *positions]), rows)
