"""Reads a SPIR-V module into tables of its types, constants, decorations and code."""

from __future__ import annotations

import enum
import operator
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence

from kpcore.errors import ShaderError

MAGIC = b"\x03\x02\x23\x07"
Words = tuple[int, ...]


class Op(enum.IntEnum):
    LINE = 8
    EXTENSION = 10
    MEMORY_MODEL = 14
    ENTRY_POINT = 15
    EXECUTION_MODE = 16
    CAPABILITY = 17
    TYPE_VOID = 19
    TYPE_BOOL = 20
    TYPE_INT = 21
    TYPE_FLOAT = 22
    TYPE_VECTOR = 23
    TYPE_MATRIX = 24
    TYPE_IMAGE = 25
    TYPE_ARRAY = 28
    TYPE_RUNTIME_ARRAY = 29
    TYPE_STRUCT = 30
    TYPE_POINTER = 32
    TYPE_FUNCTION = 33
    CONSTANT = 43
    CONSTANT_COMPOSITE = 44
    SPEC_TRUE = 48
    SPEC_FALSE = 49
    SPEC_CONSTANT = 50
    SPEC_COMPOSITE = 51
    SPEC_OP = 52
    FUNCTION = 54
    FUNCTION_END = 56
    FUNCTION_CALL = 57
    VARIABLE = 59
    LOAD = 61
    DECORATE = 71
    MEMBER_DECORATE = 72
    COMPOSITE_EXTRACT = 81
    EXECUTION_MODE_ID = 331


class Decoration(enum.IntEnum):
    SPEC_ID = 1
    BUFFER_BLOCK = 3
    ROW_MAJOR = 4
    ARRAY_STRIDE = 6
    MATRIX_STRIDE = 7
    BUILT_IN = 11
    BINDING = 33
    DESCRIPTOR_SET = 34
    OFFSET = 35


_ARITHMETIC = {
    128: operator.add,
    130: operator.sub,
    132: operator.mul,
    134: operator.floordiv,
    135: operator.floordiv,
}


class Module:
    """`constants` holds the value of each specialisation constant, from id 0."""

    def __init__(self, spirv: bytes, constants: Sequence[bytes]) -> None:
        if not spirv.startswith(MAGIC):
            raise ShaderError(
                f"The shader is not SPIR-V: it starts with {spirv[:12]!r}, not {MAGIC!r}. Pass "
                "the bytes of a .spv file, or GLSL as a str."
            )
        if len(spirv) % 4 or len(spirv) < 20:
            raise damaged(f"its {len(spirv)} bytes are not a header and whole words")
        words = struct.unpack(f"<{len(spirv) // 4}I", spirv)
        self.version = (words[1] >> 16, words[1] >> 8 & 0xFF)
        self.declarations: defaultdict[int, list[Words]] = defaultdict(list)
        """The operands of each instruction outside the functions, by opcode."""
        self.types: dict[int, tuple[int, Words]] = {}
        self.values: dict[int, int] = {}
        """The bits of each scalar constant, where they can be worked out."""
        self.composites: dict[int, Words] = {}
        self.decorations: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self.member_decorations: defaultdict[Words, dict[int, int]] = defaultdict(dict)
        self.functions: dict[int, list[tuple[int, Words]]] = {}
        self._constants, self._bound = constants, words[3]
        body = None
        for op, operands in _instructions(words):
            if op == Op.FUNCTION:
                body = self.functions[self._new_id(operands[1])] = []
            elif op == Op.FUNCTION_END:
                body = None
            elif body is not None:
                body.append((op, operands))
            else:
                self._declare(op, operands)
        if body is not None or not self.functions or not self.declarations[Op.MEMORY_MODEL]:
            raise damaged("it ends before its code does")

    def _declare(self, op: int, operands: Words) -> None:
        self.declarations[op].append(operands)
        if Op.TYPE_VOID <= op <= Op.TYPE_FUNCTION:
            self.types[self._new_id(operands[0])] = (op, operands[1:])
        elif op == Op.DECORATE:
            self.decorations[operands[0]][operands[1]] = (*operands, 0)[2]
        elif op == Op.MEMBER_DECORATE:
            self.member_decorations[operands[:2]][operands[2]] = (*operands, 0)[3]
        elif op in (Op.CONSTANT, Op.SPEC_CONSTANT):
            index = self.decorations[operands[1]].get(Decoration.SPEC_ID, len(self._constants))
            given = self._constants[index : index + 1]
            value = int.from_bytes(given[0], "little") if given else operands[2]
            self.values[self._new_id(operands[1])] = value
        elif op in (Op.CONSTANT_COMPOSITE, Op.SPEC_COMPOSITE):
            self.composites[self._new_id(operands[1])] = operands[2:]
        elif op == Op.SPEC_OP and (result := self._evaluate(*operands[2:])) is not None:
            self.values[operands[1]] = result

    def _evaluate(self, op: int, *operands: int) -> int | None:
        if op == Op.COMPOSITE_EXTRACT and operands[0] in self.composites:
            return self.values.get(self.composites[operands[0]][operands[1]])
        if op in _ARITHMETIC and all(operand in self.values for operand in operands):
            left, right = (self.values[operand] for operand in operands)
            if right or _ARITHMETIC[op] is not operator.floordiv:
                return int(_ARITHMETIC[op](left, right)) & 0xFFFFFFFF
        return None

    def _new_id(self, result: int) -> int:
        if not 0 < result < self._bound:
            raise damaged(f"it defines id {result}, outside its bound of {self._bound}")
        return result


def string(words: Words) -> str:
    return struct.pack(f"<{len(words)}I", *words).split(b"\0")[0].decode(errors="replace")


def damaged(why: str) -> ShaderError:
    return ShaderError(f"The SPIR-V is damaged or cut short: {why}. Compile it again.")


def _instructions(words: Words) -> Iterator[tuple[int, Words]]:
    at = 5
    while at < len(words):
        length = words[at] >> 16
        if not length or at + length > len(words):
            raise damaged(f"the instruction at word {at} does not fit")
        yield words[at] & 0xFFFF, words[at + 1 : at + length]
        at += length
