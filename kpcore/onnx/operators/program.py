"""`Program`: an ONNX graph as plain data. It is what the file of an imported model holds."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kpcore.errors import InputError
from kpcore.inputs import as_count
from kpcore.onnx.operators.compressed import INTEGERS_TO_FLOAT
from kpcore.onnx.operators.limits import DEEPEST_LOOP, MOST_NODES, require_count, require_size
from kpcore.onnx.operators.recurrent import ACTIVATIONS
from kpcore.onnx.operators.sampling import DRAWS
from kpcore.onnx.operators.table import parameters_of, unsupported
from kpcore.onnx.operators.tensor import EXACT, FLOAT, TYPES, DType

DIALECT = "onnx"
KEYS = "%keys"
TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")
_UNWRITABLE = ("inf", "-inf", "nan")
_FLOAT32 = 1
"""ONNX's code for that type."""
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
            is_cast = step.inputs and (step.op, step.attributes.get("to")) == ("Cast", _FLOAT32)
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
            if step.op != "Identity" and (step.op, step.attributes.get("to")) != ("Cast", _FLOAT32)
            for name in step.reads
        }
        wide = (port for port in self.inputs if port.dtype.kind in "iu" and port.dtype.itemsize > 2)
        return tuple(port.name for port in wide if port.name in used)

    def scaled(self, mean: str, scale: str) -> Program:
        """With these two tensors applied to its one real input."""
        ((x, dtype, _),) = self.real_inputs
        code = next(code for code, own in TYPES.items() if own == dtype)
        steps = [
            Step("Cast", 9, (x,), ("%float",), {"to": 1}),
            Step("Sub", 7, ("%float", mean), ("%centered",)),
            Step("Mul", 7, ("%centered", scale), ("%product",)),
            Step("Cast", 9, ("%product",), ("%scaled",), {"to": code}),
        ]
        for step in self.steps:
            sources = tuple("%scaled" if name == x else name for name in step.inputs)
            steps.append(replace(step, inputs=sources))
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

    def check(self, tensors: Iterable[str]) -> None:
        """Raise a ValueError unless the steps are known and follow from each other."""
        require_count(sum(1 for _ in every_step(self.steps)), "nodes", MOST_NODES)
        _check([*tensors, *(port.name for port in self.inputs)], self.steps, self.outputs)
        for port in self.inputs + self.outputs:
            require_size([n for n in port.shape or () if isinstance(n, int)], repr(port.name))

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

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Program:
        steps = tuple(_step(node, 0) for node in data["nodes"])
        inputs, outputs = (tuple(map(_port, data[key])) for key in ("inputs", "outputs"))
        program = cls(inputs, steps, outputs, _names(data["scalars"]), _names(data["halves"]))
        return program.bounded(data.get("max_lengths", {}))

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


def every_step(steps: Iterable[Step]) -> Iterator[Step]:
    """With those in their bodies."""
    for step in steps:
        yield step
        yield from every_step(step.body.steps if step.body else ())


def _check(given: Iterable[str], steps: Iterable[Step], outputs: Sequence[Port]) -> None:
    counts = Counter(given)
    if twice := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"{twice[0]!r} is given twice")
    made = set(counts)
    for step in steps:
        if problem := next(step.problems(), None):
            raise ValueError(f"this kpcore does not have the {problem}")
        if missing := [name for name in step.needs if name not in made]:
            raise ValueError(f"{step} needs {missing[0]!r}, which nothing gives")
        if not any(step.outputs) or (step.op == "Identity" and not any(step.inputs)):
            raise ValueError(f"{step} lacks its input or its output")
        if again := made.intersection(step.outputs):
            raise ValueError(f"{min(again)!r} is given twice")
        if body := step.body:
            if len(step.inputs) != len(body.inputs) + len(body.captured):
                raise ValueError(f"{step} does not have one input for each of its body's")
            _check([*body.inputs, *body.captured], body.steps, body.outputs)
        elif "body" in parameters_of(step.op):
            raise ValueError(f"{step} lacks its body")
        made.update(filter(None, step.outputs))
    if missing := [port.name for port in outputs if port.name not in made]:
        raise ValueError(f"nothing gives the output {missing[0]!r}")
    if not outputs:
        raise ValueError("it has no outputs")


def _step(node: Mapping[str, Any], depth: int) -> Step:
    attributes = {key: _read(item) for key, item in dict(node["attributes"]).items()}
    if body := attributes.get("body"):
        require_count(depth + 1, "loops within each other", DEEPEST_LOOP)
        steps = tuple(_step(inner, depth + 1) for inner in body["nodes"])
        outputs = tuple(map(_port, body["outputs"]))
        attributes["body"] = Body(_names(body["inputs"]), _names(body["captured"]), steps, outputs)
    return Step(
        str(node["op"]),
        int(node["version"]),
        _names(node["inputs"]),
        _names(node["outputs"]),
        attributes,
        str(node["name"]),
        tuple((str(name), bool(truth)) for name, truth in node["when"]),
    )


def _names(items: Iterable[Any]) -> tuple[str, ...]:
    return tuple(map(str, items))


def _port(item: Mapping[str, Any]) -> Port:
    shape = None if item["shape"] is None else tuple(item["shape"])
    if not all(isinstance(n, str) or (type(n) is int and n >= 0) for n in shape or ()):
        raise ValueError(f"{item['name']} has the shape {shape}")
    if item["dtype"] not in [dtype.name for dtype in TYPES.values()]:
        raise ValueError(f"{item['name']} has the type {item['dtype']}")
    return Port(str(item["name"]), np.dtype(item["dtype"]), shape)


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


def _read(item: Any) -> Any:
    if isinstance(item, list):
        return tuple(map(_read, item))
    return float(item) if item in _UNWRITABLE else item
