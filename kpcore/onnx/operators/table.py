"""The converters, by the names of ONNX's operators.

A converter's signature says what it supports. Inputs come by position and attributes by name, so
one parameter serves a setting that became an input in a later opset. A `Literal` lists the only
values that an attribute may have. An operator of another domain has that before its name, as in
"com.microsoft.QGemm".
"""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

from kpcore.onnx.operators.tensor import Tensor

Converter: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
C = TypeVar("C", bound=Converter)

OLDEST_OPSET, NEWEST_OPSET = 7, 29
CONTEXT = ("version", "outputs", "final")
"""A converter may also ask for the opset that last changed its operator, for how many results
count, and for whether these are one call's own results rather than part of a plan."""
TABLES = "tables"
"""An attribute that names the attributes which a node has as its last inputs instead."""
CONVERTERS: dict[str, Converter] = {}


def converts(*names: str) -> Callable[[C], C]:
    def enter(converter: C) -> C:
        CONVERTERS.update(dict.fromkeys(names, converter))
        return converter

    return enter


def call(op: str, /, *inputs: Tensor | None, **attributes: Any) -> Tensor:
    """The first result of another operator."""
    made = CONVERTERS[op](*inputs, **attributes)
    return made if isinstance(made, Tensor) else made[0]


def domain_and_name(op: str) -> tuple[str, str]:
    """The default domain is the empty one."""
    domain, _, name = op.rpartition(".")
    return domain, name


@functools.cache
def parameters_of(op: str) -> Mapping[str, tuple[Any, ...]]:
    """What the converter takes by name, and the allowed values of each that is restricted."""
    found = {}
    for name, parameter in inspect.signature(CONVERTERS[op], eval_str=True).parameters.items():
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            listed = typing.get_origin(parameter.annotation) is Literal
            found[name] = typing.get_args(parameter.annotation) if listed else ()
    return found


def unsupported(op: str, attributes: Mapping[str, Any]) -> Iterator[str]:
    if op not in CONVERTERS:
        yield f"operator {op}"
        return
    taken = parameters_of(op)
    tables = dict.fromkeys(attributes.get(TABLES, ()))
    for name, value in {**tables, **attributes}.items():
        if name == TABLES:
            continue
        if name not in taken or name in CONTEXT:
            yield f"attribute {name} of {op}"
        elif taken[name] and value not in taken[name]:
            yield f"attribute {name}={value!r:.40} of {op}"
