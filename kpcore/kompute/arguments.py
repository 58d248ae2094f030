"""Turns what users pass into what the device takes, or says why it cannot."""

from __future__ import annotations

import numbers
import reprlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpcore.errors import UsageError
from kpcore.kompute.enums import MemoryTypes
from kpcore.kompute.structs import require_std430

_CONSTANT_TYPES = ("float32", "float64", "int32", "uint32")


class Untyped(np.ndarray[Any, np.dtype[np.float64]]):
    """Constants that came as a list. Each takes the 32-bit type that the shader declares."""


@dataclass(frozen=True)
class Constants:
    """A snapshot of push or specialisation constants."""

    data: bytes
    dtype: np.dtype[Any]
    untyped: tuple[float, ...] = ()
    """The numbers of a list, which `data` has as float32."""

    @classmethod
    def of(cls, given: ArrayLike | None, what: str) -> Constants:
        is_typed = isinstance(given, np.ndarray | np.generic) and given.size > 0
        if given is not None and is_typed and not isinstance(given, Untyped):
            array = typed(given, _CONSTANT_TYPES, what, structs=True)
            return cls(array.tobytes(), array.dtype)
        given = [] if given is None else given
        array = floats(given, what)
        return cls(array.tobytes(), array.dtype, tuple(np.asarray(given, np.float64).flat))

    def array(self) -> NDArray[Any]:
        """A copy that `of` takes back."""
        if self.untyped:
            return np.array(self.untyped).view(Untyped)
        return np.frombuffer(bytearray(self.data), self.dtype)

    def values(self) -> list[NDArray[Any]]:
        """Each number by itself, and for a struct each field's."""
        return _numbers(np.frombuffer(self.data, self.dtype))


def floats(data: ArrayLike, what: str) -> NDArray[np.float32]:
    array = _array(data, what)
    if array.dtype.kind == "O" and all(isinstance(item, numbers.Real) for item in array.flat):
        array = array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        cure = "Use tensor_t for structs." if array.dtype.names else "Pass real numbers."
        raise UsageError(f"Got {reprlib.repr(data)} for {what}, which is not float32. {cure}")
    return array.astype(np.float32, copy=False)


def typed(data: ArrayLike, allowed: Collection[str], what: str, structs: bool) -> NDArray[Any]:
    array = _array(data, what)
    if structs and array.dtype.names:
        require_std430(array.dtype)
        return array
    if array.dtype.name not in allowed:
        raise UsageError(
            f"Got {array.dtype} for {what}, but expected one of {', '.join(allowed)}. "
            "Convert it, as in np.asarray(data, dtype=np.int32)."
        )
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def whole_number(given: Any, what: str, least: int = 0) -> int:
    if not (isinstance(given, numbers.Real) and given % 1 == 0 and not given < least):
        raise UsageError(f"Got {given!r} for {what}. Pass a whole number of at least {least}.")
    return int(given)  # type: ignore[call-overload,no-any-return]


def listed(given: Any, what: str) -> list[Any]:
    iterable = isinstance(given, Iterable) and np.iterable(given)  # Not so an array without axes.
    if isinstance(given, str | bytes) or not iterable:
        raise UsageError(f"Got {reprlib.repr(given)} for {what}. Pass a list.")
    return list(given)


def chosen_memory(memory_type: Any, tensor_type: Any) -> MemoryTypes:
    """The choice under either of Kompute's two names for it."""
    if None not in (memory_type, tensor_type) and memory_type != tensor_type:
        raise UsageError("memory_type and tensor_type are one setting, but differ. Pass only one.")
    given = tensor_type if memory_type is None else memory_type
    if given is not None and not isinstance(given, MemoryTypes):
        names = ", ".join(f"MemoryTypes.{name}" for name in MemoryTypes.__members__)
        raise UsageError(f"Got {given!r} for the memory type. Pass one of {names}.")
    return MemoryTypes.device if given is None else given


def _numbers(array: NDArray[Any]) -> list[NDArray[Any]]:
    if array.dtype.names is None:
        return list(array.flat)
    fields = (np.asarray(row[name]) for row in array.flat for name in array.dtype.names)
    return [number for field in fields for number in _numbers(field)]


def _array(data: ArrayLike, what: str) -> NDArray[Any]:
    try:
        return np.asarray(data)
    except UsageError:
        raise
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"Got {reprlib.repr(data)} for {what}, which is not an array ({error}). "
            "Pass numbers in rows of one length."
        ) from error
