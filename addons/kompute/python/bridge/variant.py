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
_DTYPES = {kind: dtype for dtype, kind in _PACKED.items()}
_WIDE_FLOATS, _FLOATS = np.dtype(np.float64), np.dtype(np.float32)

_unpack_two = struct.Struct("<Ii").unpack_from
_unpack_int, _unpack_float = struct.Struct("<q").unpack_from, struct.Struct("<f").unpack_from
_unpack_double = struct.Struct("<d").unpack_from


def decode(data: bytes) -> Any:
    return _read(data, 0, 1)[0][0]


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
    if isinstance(value, memoryview):
        return _packed(np.frombuffer(value, np.uint8))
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


def _read(data: bytes, at: int, count: int) -> tuple[list[Any], int]:
    """The `count` values that begin `at` an offset, and the offset after them."""
    values: list[Any] = []
    value: Any
    for _ in range(count):
        if data[at] == NIL:
            values.append(None)
            at += 4
            continue
        # The word after the header is a narrow integer, or a length.
        header, word = _unpack_two(data, at)
        at += 8
        if header == INT:
            value = word
        elif header == ARRAY:
            value, at = _read(data, at, word)
        elif header in _DTYPES:
            value = np.frombuffer(data, _DTYPES[header], word, at)
            at += value.nbytes + 3 & ~3
        elif header in (STRING, STRING_NAME):
            value = data[at : at + word].decode("utf-8", "replace")
            at += word + 3 & ~3
        else:
            value, at = _read_rare(data, at, header, word)
        values.append(value)
    return values, at


def _read_rare(data: bytes, at: int, header: int, word: int) -> tuple[Any, int]:
    if header == BOOL:
        return bool(word), at
    if header == FLOAT:
        return _unpack_float(data, at - 4)[0], at
    if header in (INT | WIDE, FLOAT | WIDE):
        return (_unpack_int if header == INT | WIDE else _unpack_double)(data, at - 4)[0], at + 4
    if header == DICTIONARY:
        items, at = _read(data, at, 2 * word)
        return dict(zip(items[::2], items[1::2], strict=True)), at
    if header == STRINGS:
        texts = []
        for _ in range(word):
            size = int.from_bytes(data[at : at + 4], "little")
            texts.append(data[at + 4 : at + 4 + size].removesuffix(b"\0").decode(errors="replace"))
            at += size + 7 & ~3
        return np.array(texts, dtype=str), at
    if size := _VECTOR_SIZES.get(header & ~WIDE, 0):
        array = np.frombuffer(data, _WIDE_FLOATS if header & WIDE else _FLOATS, word * size, at)
        return array, at + array.nbytes
    # A typed container has flags in its header, and ends up here.
    raise TypeError(f"A Variant with the header {header:#x} cannot be sent to Python.")
