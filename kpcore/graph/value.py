"""Values, and how an operator makes one from others."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpcore.errors import InputError
from kpcore.graph.lengths import Length

Shape: TypeAlias = tuple[int, ...]
"""Any of its lengths may be free."""
Array: TypeAlias = NDArray[Any]

MOST_AXES = 8
"""With more, the strides of two operands would not fit a kernel's push constants."""


@dataclass(frozen=True)
class Operator:
    """An entry of the table. Each function also takes the node's attributes, by name."""

    shape: Callable[..., Shape]
    """From the inputs' shapes. It raises an InputError if they do not fit."""
    reference: Callable[..., Array]
    """From the inputs as arrays, in their precision."""
    gradient: Callable[..., Sequence[Value | None]]
    """From the result's gradient, the result and the inputs. Autodiff undoes broadcasting."""
    kernel: str
    """The kernel family, or "view" if it only changes strides."""
    code: int = 0
    """Which of its kernel's cases this is."""


OPERATORS: dict[str, Operator] = {}
_serials = itertools.count()


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """A float32 tensor yet to be computed. Indices are whole floats, exact up to 2**24."""

    op: str
    """An operator's name, "variable" or "constant"."""
    shape: Shape
    inputs: tuple[Value, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    serial: int = field(default_factory=lambda: next(_serials))

    # Makes `array * value` call __rmul__ rather than build an array of values.
    __array_ufunc__ = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def remade(self, new: Mapping[Value, Value]) -> Value:
        """A new value: the same operator, on the values that `new` gives for its inputs."""
        return Value(self.op, self.shape, tuple(new[x] for x in self.inputs), self.attributes)

    def reshape(self, *shape: int | Sequence[int]) -> Value:
        lengths = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
        plain = tuple(int(n) if isinstance(n, np.integer) else n for n in lengths)
        return apply("reshape", self, shape=plain)

    def transpose(self, *axes: int) -> Value:
        return apply("transpose", self, axes=axes)

    def sum(self, *axes: int) -> Value:
        """Over `axes`, or over all. They stay, with length 1."""
        return apply("sum", self, axes=axes or tuple(range(len(self.shape))))

    def mean(self, *axes: int) -> Value:
        total = self.sum(*axes)
        return total if total.size == self.size else total * (1 / (self.size // total.size))

    def __add__(self, other: Operand) -> Value:
        return apply("add", self, other)

    def __radd__(self, other: Operand) -> Value:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Value:
        return apply("multiply", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return apply("multiply", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return apply("divide", other, self)

    def __neg__(self) -> Value:
        return self * -1.0

    def __matmul__(self, other: Operand) -> Value:
        return apply("matmul", self, other)

    def __repr__(self) -> str:
        return f"<{self.op} {self.shape}>"


Operand: TypeAlias = Value | ArrayLike


def variable(name: str, shape: Shape) -> Value:
    """An input or a parameter: a tensor that is given when the graph runs."""
    return Value("variable", shape, attributes={"name": name})


def constant(data: ArrayLike) -> Value:
    array = np.array(data, np.float32)
    return Value("constant", array.shape, attributes={"data": array})


def live(length: int) -> Value:
    """A length as a number. A free one is a variable, which the host gives."""
    if not isinstance(length, Length):
        return constant(length)
    return Value("variable", (), attributes={"name": f"@length {length}", "length": length})


def positions(length: int) -> Value:
    """From 0 up to a length. For a free one it is a variable too."""
    if not isinstance(length, Length):
        return constant(np.arange(length))
    attributes = {"name": f"@positions {length}", "length": length}
    return Value("variable", (length,), attributes=attributes)


def length_variables(outputs: Iterable[Value]) -> dict[str, Value]:
    """What `live` and `positions` made, by name."""
    found = variables_in(outputs).items()
    return {name: value for name, value in found if "length" in value.attributes}


def apply(op: str, /, *operands: Operand, **attributes: Any) -> Value:
    if op not in OPERATORS:
        raise InputError(f"There is no operator {op!r}.")
    inputs = tuple(item if isinstance(item, Value) else constant(item) for item in operands)
    shape = OPERATORS[op].shape(*(item.shape for item in inputs), **attributes)
    is_sound = all(isinstance(n, Length) or (isinstance(n, int) and n > 0) for n in shape)
    if len(shape) > MOST_AXES or not is_sound:
        raise InputError(
            f"{op} would give shape {shape}. A tensor has up to {MOST_AXES} axes, none empty."
        )
    return Value(op, shape, inputs, attributes)


def ancestry(outputs: Iterable[Value]) -> list[Value]:
    """The outputs and all that they depend on, each after its inputs."""
    found, waiting = set(), list(outputs)
    while waiting:
        value = waiting.pop()
        if value not in found:
            found.add(value)
            waiting.extend(value.inputs)
    return sorted(found, key=lambda value: value.serial)


def descendants(sources: Iterable[Value], order: Iterable[Value]) -> set[Value]:
    """The sources and all that depends on them. `order` has each value after its inputs."""
    found = set(sources)
    for value in order:
        if not found.isdisjoint(value.inputs):
            found.add(value)
    return found


def variables_in(values: Iterable[Value]) -> dict[str, Value]:
    """The variables that these values depend on, by name."""
    return {value.attributes["name"]: value for value in ancestry(values) if value.op == "variable"}


def rebuilt(
    outputs: Sequence[Value], rule: Callable[[Value, Mapping[Value, Value]], Value | None]
) -> list[Value]:
    """A copy of a graph, in which `rule` may replace any value.

    The rule gets each value in turn, with what has become of the earlier ones. It returns the
    replacement, or None to keep the operator.
    """
    new: dict[Value, Value] = {}
    for value in ancestry(outputs):
        new[value] = rule(value, new) or value.remade(new)
    return [new[value] for value in outputs]


def evaluate(outputs: Sequence[Value], variables: Mapping[str, Array]) -> list[Array]:
    """Compute with the operators' references, in the precision of the variables."""
    precision = np.result_type(np.float32, *variables.values())
    known: dict[Value, Array] = {}
    for value in ancestry(outputs):
        if value.op == "variable":
            known[value] = variables[value.attributes["name"]]
        elif value.op == "constant":
            known[value] = value.attributes["data"].astype(precision)
        else:
            arrays = (known[item] for item in value.inputs)
            known[value] = np.asarray(OPERATORS[value.op].reference(*arrays, **value.attributes))
    return [known[value] for value in outputs]
