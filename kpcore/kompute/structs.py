"""numpy dtypes that are laid out as GLSL's std430 structs, and the GLSL that matches them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kpcore.errors import UsageError

DType: TypeAlias = np.dtype[Any]
Fields: TypeAlias = Iterable[tuple[Any, ...]] | DType

# Each GLSL number, with its numpy type and the prefix of its vectors.
_NUMBERS = {
    "float": ("float32", ""),
    "double": ("float64", "d"),
    "int": ("int32", "i"),
    "uint": ("uint32", "u"),
    "bool": ("uint32", "b"),
    "float16_t": ("float16", "f16"),
    "int64_t": ("int64", "i64"),
    "uint64_t": ("uint64", "u64"),
    "int16_t": ("int16", "i16"),
    "uint16_t": ("uint16", "u16"),
    "int8_t": ("int8", "i8"),
    "uint8_t": ("uint8", "u8"),
}
_GLSL_NUMBER = {number: name for name, (number, _) in reversed(_NUMBERS.items())} | {"bool": "bool"}
# Each GLSL type, with its numpy type and its shape.
_TYPES: dict[str, tuple[str, tuple[int, ...]]] = {}
for _name, (_number, _prefix) in _NUMBERS.items():
    _TYPES[_name] = (_number, ())
    for _n in (2, 3, 4):
        _TYPES[f"{_prefix}vec{_n}"] = (_number, (_n,))
        if _name in ("float", "double"):
            _TYPES[f"{_prefix}mat{_n}"] = (_number, (_n, _n))
            _TYPES |= {f"{_prefix}mat{_n}x{rows}": (_number, (_n, rows)) for rows in (2, 3, 4)}


class _Member(NamedTuple):
    name: str
    kind: str | list[_Member]
    """A GLSL type, or the members of a struct."""
    counts: tuple[int, ...]


def std430_dtype(fields: Fields) -> DType:
    """The dtype whose bytes match a std430 struct of these fields.

    A field is `(name, type)`, or `(name, type, count)` for an array. The type is a GLSL name such
    as "vec3", a numpy type, or the fields or dtype of another struct. A numpy type with a last
    axis of 2, 3 or 4 is a vector. In arrays and matrices a vec3 takes four numbers, the last
    unused. A structured dtype can stand for the whole list.
    """
    return _lay_out(_members(fields))[0]


def glsl_struct(name: str, fields: Fields) -> str:
    """GLSL that declares the struct, after the structs inside it."""
    return _declare(_identifier(name), _members(fields))


def require_std430(dtype: DType) -> None:
    members = _members(dtype)
    aligned = _lay_out(members)[0]
    if dtype != aligned:
        raise UsageError(
            f"The dtype {dtype} is not laid out as std430, so a shader would read other bytes "
            f"than numpy wrote. The aligned one is {aligned}, for\n{_declare('Item', members)}"
            "Make the array with dtype=kpcore.std430_dtype(dtype)."
        )


def _members(fields: Fields) -> list[_Member]:
    if isinstance(fields, np.dtype):
        fields = [(name, fields[name]) for name in fields.names or ()]
    members = [_member(field) for field in fields] if isinstance(fields, Iterable) else []
    names = [member.name for member in members]
    if not names or len(set(names)) < len(names):
        raise UsageError(f"A struct needs at least one field and no name twice, but got {names}.")
    return members


def _member(field: Any) -> _Member:
    if not isinstance(field, tuple | list) or len(field) not in (2, 3):
        raise UsageError(f"Got {field!r} for a field. Pass (name, type) or (name, type, count).")
    name, kind = _identifier(field[0]), field[1]
    counts = tuple(np.ravel(field[2]).tolist()) if len(field) == 3 else ()
    if not all(type(count) is int and 0 < count < 2**31 for count in counts):
        raise UsageError(f"Field {name} has the count {field[2]!r}. Pass a positive whole number.")
    if isinstance(kind, str) and kind in _TYPES:
        return _Member(name, kind, counts)
    if isinstance(kind, list):
        return _Member(name, _members(kind), counts)
    try:
        dtype = np.dtype(kind)
    except (TypeError, ValueError):
        raise _no_such_type(name, kind) from None
    shape, base = counts + dtype.shape, dtype.base
    if base.names:
        return _Member(name, _members(base), shape)
    # A shape alone cannot tell a vec3 from a float[3], so dtypes made here remember their GLSL.
    if base.metadata and (noted := base.metadata.get("glsl")):
        return _Member(name, noted, shape[: len(shape) - len(_TYPES[noted][1])])
    if base.name not in _GLSL_NUMBER:
        raise _no_such_type(name, kind)
    number = _GLSL_NUMBER[base.name]
    if shape and shape[-1] in (2, 3, 4):
        return _Member(name, f"{_NUMBERS[number][1]}vec{shape[-1]}", shape[:-1])
    return _Member(name, number, shape)


def _lay_out(members: list[_Member]) -> tuple[DType, int]:
    """Return a struct's dtype and its alignment."""
    formats, offsets, end, widest = [], [], 0, 1
    for _, kind, shape in members:
        if isinstance(kind, list):
            base, alignment = _lay_out(kind)
        else:
            number, own = _TYPES[kind]
            base = np.dtype(number, metadata={"glsl": kind})
            lanes = {3: 4}.get(own[-1], own[-1]) if own else 1
            alignment, shape = lanes * base.itemsize, shape + own
            if own and len(shape) > 1:
                shape = (*shape[:-1], lanes)
        formats.append(np.dtype((base, shape)) if shape else base)
        offsets.append(end + -end % alignment)
        end, widest = offsets[-1] + math.prod(shape) * base.itemsize, max(widest, alignment)
    names, size = [member.name for member in members], end + -end % widest
    layout: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": size}
    return np.dtype(layout), widest


def _declare(name: str, members: list[_Member]) -> str:
    inner, lines = "", ""
    for member, kind, counts in members:
        if isinstance(kind, list):
            inner += _declare(f"{name}_{member}", kind)
            kind = f"{name}_{member}"
        lines += f"    {kind} {member}{''.join(f'[{count}]' for count in counts)};\n"
    return f"{inner}struct {name} {{\n{lines}}};\n"


def _identifier(name: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise UsageError(f"{name!r} is not a GLSL name. Use letters, digits and underscores.")
    return name


def _no_such_type(name: str, kind: Any) -> UsageError:
    return UsageError(
        f"Field {name} has the type {kind!r}, which GLSL lacks. Use a number, a vector such as "
        "'vec3', a matrix such as 'mat4', or a struct."
    )
