"""`Program`: an ONNX graph as plain data. It is what the file of an imported model holds."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from kpcore.errors import InputError
from kpcore.inputs import as_count
from kpcore.onnx.operators.compressed import INTEGERS_TO_FLOAT
from kpcore.onnx.operators.limits import require_count
from kpcore.onnx.operators.recurrent import ACTIVATIONS
from kpcore.onnx.operators.sampling import DRAWS
from kpcore.onnx.operators.table import unsupported
from kpcore.onnx.operators.tensor import EXACT, FLOAT, TYPE_CODES, DType

DIALECT = "onnx"
KEYS = "%keys"
TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")
_CAST_TO_FLOAT = ("Cast", TYPE_CODES[FLOAT])
_INPUTS_READ = {
    **dict.fromkeys(["Shape", "Size", "EyeLike", "RandomNormalLike", "RandomUniformLike"], 0),
    "CastLike": 1,
}
"""Operators that read the numbers of only so many of their inputs."""


class Port(NamedTuple):
    """An input or an output of a model."""

    name: str
    dtype: DType
    shape: tuple[int | str, ...] | None
    """A string names a length that may vary. None means that the file does not say."""

    def spelt(self) -> str:
        lengths = "any shape" if self.shape is None else f"({', '.join(map(str, self.shape))})"
        return f"{self.name}: {self.dtype} {lengths}"


@dataclass(frozen=True, eq=False)
class Step:
    op: str
    version: int
    """The opset that last changed the operator."""
    inputs: tuple[str, ...]
    """An empty name stands for an input or an output that is left out."""
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    when: tuple[tuple[str, bool], ...] = ()
    """In a branch of an If: the conditions under which it runs, the outermost first."""

    @property
    def needs(self) -> list[str]:
        return [*(name for name, _ in self.when), *filter(None, self.inputs)]

    @property
    def reads(self) -> list[str]:
        """Those of `needs` whose numbers matter, and not only their shape or their type."""
        inputs = self.inputs[: _INPUTS_READ.get(self.op)]
        return [*(name for name, _ in self.when), *filter(None, inputs)]

    @property
    def body(self) -> Body | None:
        body = self.attributes.get("body")
        return body if isinstance(body, Body) else None

    def reading(self, names: Mapping[str, str]) -> Step:
        """The same step, in which the inputs that `names` lists have their new names."""
        return replace(self, inputs=tuple(names.get(name, name) for name in self.inputs))

    def uses(self) -> Iterator[tuple[str, Step, int]]:
        """Each input, with the step that reads it and its place there. That may be in the body."""
        body = self.body
        own = self.inputs[: len(body.inputs)] if body else self.inputs
        yield from ((name, self, index) for index, name in enumerate(own))
        if body:
            outer = dict(zip(body.captured, self.inputs[len(own) :], strict=True))
            inner = (use for step in body.steps for use in step.uses())
            yield from ((outer[name], step, index) for name, step, index in inner if name in outer)

    def __str__(self) -> str:
        return f"{self.op} node {self.name or next(filter(None, self.outputs), '')!r}"

    def problems(self) -> Iterator[str]:
        yield from unsupported(self.op, self.attributes)
        for name in self.attributes.get("activations", ()):
            if name not in ACTIVATIONS:
                yield f"activation {name} of {self.op}"
        # ONNX's own tests and ONNX Runtime divide such a window differently where it overhangs.
        overhangs = self.attributes.get("ceil_mode") and self.attributes.get("count_include_pad")
        if overhangs and max(self.attributes.get("dilations", ()), default=1) > 1:
            yield f"dilations with both ceil_mode and count_include_pad in {self.op}"


@dataclass(frozen=True, eq=False)
class Body:
    """What a Loop or a Scan repeats. It sees no names but its own."""

    inputs: tuple[str, ...]
    captured: tuple[str, ...]
    """Its names for what it reads from outside, constants too. They are its node's last inputs."""
    steps: tuple[Step, ...]
    outputs: tuple[Port, ...]


@dataclass(frozen=True, eq=False)
class Program:
    inputs: tuple[Port, ...]
    steps: tuple[Step, ...]
    """Each comes after those that it needs."""
    outputs: tuple[Port, ...]
    scalars: tuple[str, ...] = ()
    """The tensors that have no axes. They are stored with one."""
    halves: tuple[str, ...] = ()
    """The float16 tensors. They are stored as float32, unless they are compressed."""
    max_lengths: Mapping[str, int] = field(default_factory=dict)
    """The bounds that were set for free axes, by name."""

    @cached_property
    def runnable(self) -> tuple[Step, ...]:
        """The steps, with each Log of a ReduceSum of an Exp as one that keeps its digits.

        A product of integers and its Cast to float become one too, which need not be exact.
        """
        makers = {step.outputs[0]: step for step in self.steps if step.inputs}

        def steadied(step: Step) -> Step:
            total = makers.get(step.inputs[0]) if step.op == "Log" and step.inputs else None
            powers = makers.get(total.inputs[0]) if total and total.op == "ReduceSum" else None
            if not (total and powers and powers.op == "Exp"):
                return step
            inputs = (*powers.inputs, *total.inputs[1:])
            return replace(step, op="ReduceLogSumExp", inputs=inputs, attributes=total.attributes)

        def loosened(step: Step) -> Step:
            is_cast = step.inputs and (step.op, step.attributes.get("to")) == _CAST_TO_FLOAT
            product = makers.get(step.inputs[0]) if is_cast else None
            if not (product and product.op in ("MatMulInteger", "ConvInteger")):
                return step
            attributes = {**product.attributes, "product": product.op}
            return replace(step, op=INTEGERS_TO_FLOAT, inputs=product.inputs, attributes=attributes)

        steps = [loosened(steadied(step)) for step in self.steps]
        return behind((port.name for port in self.outputs), steps)

    @cached_property
    def echoes(self) -> dict[str, str]:
        """Each name that only repeats an input, and that input."""
        found = {port.name: port.name for port in self.inputs}
        for step in self.steps:
            if step.op == "Identity" and step.inputs[0] in found:
                found[step.outputs[0]] = found[step.inputs[0]]
        return found

    @cached_property
    def real_inputs(self) -> tuple[Port, ...]:
        """Those that something is computed from. The others are dummies, and may be left out."""
        steps = (step for step in self.steps if step.op != "Identity")
        used = {self.echoes.get(name) for step in steps for name in step.needs}
        return tuple(port for port in self.inputs if port.name in used) or self.inputs

    @cached_property
    def varying(self) -> set[str]:
        """The real inputs, and all that is computed from their numbers."""
        found = {port.name for port in self.real_inputs}
        for step in self.steps:
            if found.intersection(step.reads):
                found.update(step.outputs)
        return found

    @cached_property
    def main_output(self) -> str:
        """The first that is computed from an input. Some exporters put constants before it."""
        names = [port.name for port in self.outputs]
        return min(names, key=lambda name: (name not in self.varying, name in self.echoes))

    @cached_property
    def exact_inputs(self) -> tuple[str, ...]:
        """The inputs of integers that float32 may not hold, and whose every digit counts."""
        used = {
            self.echoes.get(name)
            for step in self.steps
            if step.op != "Identity" and (step.op, step.attributes.get("to")) != _CAST_TO_FLOAT
            for name in step.reads
        }
        wide = (port for port in self.inputs if port.dtype.kind in "iu" and port.dtype.itemsize > 2)
        return tuple(port.name for port in wide if port.name in used)

    def scaled(self, mean: str, scale: str) -> Program:
        """With these two tensors applied to its one real input."""
        ((x, dtype, _),) = self.real_inputs
        steps = [
            Step("Cast", 9, (x,), ("%float",), {"to": TYPE_CODES[FLOAT]}),
            Step("Sub", 7, ("%float", mean), ("%centered",)),
            Step("Mul", 7, ("%centered", scale), ("%product",)),
            Step("Cast", 9, ("%product",), ("%scaled",), {"to": TYPE_CODES[dtype]}),
        ]
        steps += (step.reading({x: "%scaled"}) for step in self.steps)
        return replace(self, steps=tuple(steps))

    def keyed(self) -> Program:
        """If it draws random numbers: with the input `KEYS`, whose rows decide them."""
        steps, keys = list[Step](), KEYS
        for index, step in enumerate(self.steps):
            if step.op in DRAWS:
                # Each draw takes another multiple of the keys.
                steps.append(Step("Add", 7, (keys, KEYS), (keys := f"{KEYS} {index}",)))
            steps.append(replace(step, inputs=(*step.inputs, keys)) if step.op in DRAWS else step)
        if keys == KEYS:
            return self
        rows = next((port.shape[:1] for port in self.real_inputs if port.shape), (1,))
        return replace(self, inputs=(*self.inputs, Port(KEYS, FLOAT, rows)), steps=tuple(steps))

    def to_json(self) -> dict[str, Any]:
        return {
            "dialect": DIALECT,
            "inputs": _written(self.inputs),
            "nodes": _written(self.steps),
            "outputs": _written(self.outputs),
            "scalars": self.scalars,
            "halves": self.halves,
            **({"max_lengths": self.max_lengths} if self.max_lengths else {}),
        }

    def bounded(self, max_lengths: Mapping[str, int]) -> Program:
        axes = (n for port in self.inputs for n in port.shape or () if isinstance(n, str))
        names = list(dict.fromkeys(axes))
        if not isinstance(max_lengths, Mapping):
            raise InputError(f"max_lengths is {max_lengths!r:.80}; give a dict for {names}.")
        if odd := [name for name in max_lengths if name not in names]:
            raise InputError(f"max_lengths names {odd[0]!r}, but the free axes are {names}.")
        bounds = {n: as_count(f"max_lengths[{n!r}]", most) for n, most in max_lengths.items()}
        require_count(max(bounds.values(), default=0), "places on a free axis", EXACT)
        return replace(self, max_lengths=bounds)


def behind(names: Iterable[str], steps: Sequence[Step]) -> tuple[Step, ...]:
    """The steps that these names depend on."""
    wanted, kept = set(names), []
    for step in reversed(steps):
        if wanted.intersection(step.outputs):
            wanted.update(step.needs)
            kept.append(step)
    return tuple(reversed(kept))


def uses_by_name(steps: Iterable[Step]) -> defaultdict[str, list[tuple[Step, int]]]:
    """For each tensor, the steps that read it and its place among their inputs."""
    found = defaultdict[str, list[tuple[Step, int]]](list)
    for step in steps:
        for name, user, index in step.uses():
            found[name].append((user, index))
    return found


def every_step(steps: Iterable[Step]) -> Iterator[Step]:
    """With those in their bodies."""
    for step in steps:
        yield step
        yield from every_step(step.body.steps if step.body else ())


def _written(item: Any) -> Any:
    """As plain data. JSON has no infinity and no NaN, so they go as text."""
    if isinstance(item, Port):
        return item._asdict() | {"dtype": item.dtype.name}
    if isinstance(item, Step):
        return vars(item) | {"attributes": {k: _written(v) for k, v in item.attributes.items()}}
    if isinstance(item, Body):
        parts = {"nodes": _written(item.steps), "outputs": _written(item.outputs)}
        return {"inputs": item.inputs, "captured": item.captured, **parts}
    if isinstance(item, tuple):
        return list(map(_written, item))
    return str(item) if isinstance(item, float) and not math.isfinite(item) else item
