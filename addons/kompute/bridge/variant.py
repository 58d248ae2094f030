"""The format of Godot's `var_to_bytes`, for the types that cross the boundary.

Packed arrays of numbers become numpy arrays that view the request, so bulk data is never parsed.
"""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

NIL, BOOL, INT, FLOAT, STRING = range(5)
STRING_NAME, DICTIONARY, ARRAY = 21, 27, 28
BYTES, INT32S, INT64S, FLOAT32S, FLOAT64S, STRINGS, VECTOR2S, VECTOR3S = range(29, 37)
VECTOR4S = 38
WIDE = 1 << 16  # In a header: the value has 64 bits.

_NUMBERS = {BYTES: "|u1", INT32S: "<i4", INT64S: "<i8", FLOAT32S: "<f4", FLOAT64S: "<f8"}
_PACKED = {np.dtype(code): kind for kind, code in _NUMBERS.items()}
_VECTOR_SIZES = {VECTOR2S: 2, VECTOR3S: 3, VECTOR4S: 4}


def decode(data: bytes) -> Any:
    return _Reader(data).value()


def encode(value: object) -> bytes:
    if value is None:
        return struct.pack("<I", NIL)
    if isinstance(value, bool):
        return struct.pack("<II", BOOL, value)
    if isinstance(value, int):
        return struct.pack("<Iq", INT | WIDE, value)
    if isinstance(value, float):
        return struct.pack("<Id", FLOAT | WIDE, value)
    if isinstance(value, str):
        return struct.pack("<I", STRING) + _text(value)
    if isinstance(value, np.ndarray):
        return _packed(value)
    if isinstance(value, np.generic):
        return encode(value.item())
    if isinstance(value, list | tuple):
        return struct.pack("<II", ARRAY, len(value)) + b"".join(map(encode, value))
    if isinstance(value, dict):
        pairs = (encode(key) + encode(item) for key, item in value.items())
        return struct.pack("<II", DICTIONARY, len(value)) + b"".join(pairs)
    raise TypeError(f"A {type(value).__name__} cannot be sent to Godot.")


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _text(text: str) -> bytes:
    data = text.encode(errors="replace")
    return struct.pack("<I", len(data)) + _padded(data)


def _packed(array: NDArray[Any]) -> bytes:
    if array.dtype.kind == "U":
        texts = array.ravel().tolist()
        encoded = {text: _text(text) for text in set(texts)}
        return struct.pack("<II", STRINGS, array.size) + b"".join(map(encoded.__getitem__, texts))
    return struct.pack("<II", _PACKED[array.dtype], array.size) + _padded(array.tobytes())


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offset = 0

    def value(self) -> Any:
        header = self._number("<I")
        kind, wide = header & 0xFF, header & WIDE
        if kind == NIL:
            return None
        if kind == BOOL:
            return bool(self._number("<I"))
        if kind == INT:
            return self._number("<q" if wide else "<i")
        if kind == FLOAT:
            return self._number("<d" if wide else "<f")
        if kind in (STRING, STRING_NAME):
            return self._text()
        # A typed container has flags in its header, and is refused below.
        if header == ARRAY:
            return [self.value() for _ in range(self._number("<I"))]
        if header == DICTIONARY:
            return {self.value(): self.value() for _ in range(self._number("<I"))}
        if kind == STRINGS:
            return np.array([self._text() for _ in range(self._number("<I"))], dtype=str)
        if kind in _NUMBERS:
            return self._array(_NUMBERS[kind], self._number("<I"))
        if size := _VECTOR_SIZES.get(kind):
            return self._array("<f8" if wide else "<f4", self._number("<I") * size)
        raise TypeError(f"A Variant with the header {header:#x} cannot be sent to Python.")

    def _take(self, size: int) -> int:
        start = self._offset
        self._offset += size + -size % 4
        return start

    def _number(self, code: str) -> Any:
        return struct.unpack_from(code, self._data, self._take(struct.calcsize(code)))[0]

    def _text(self) -> str:
        size = self._number("<I")
        start = self._take(size)
        return self._data[start : start + size].removesuffix(b"\0").decode(errors="replace")

    def _array(self, code: str, count: int) -> NDArray[Any]:
        dtype = np.dtype(code)
        return np.frombuffer(self._data, dtype, count, self._take(count * dtype.itemsize))
