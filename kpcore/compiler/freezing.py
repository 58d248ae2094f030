"""Turns a kernel's specialisation constants into ordinary ones.

Of Godot's back ends, only Vulkan lets such a constant size an array, and Direct3D 12 takes no more
than 32 of them. So a baked kernel has none.
"""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable, Sequence

from kpcore.compiler.linking import HEADER_WORDS, encoded, instructions

TYPE_BOOL, TRUE, FALSE, CONSTANT, COMPOSITE = 20, 41, 42, 43, 44
SPEC_TRUE, SPEC_FALSE, SPEC_CONSTANT, SPEC_COMPOSITE, SPEC_OP = range(48, 53)
FUNCTION, DECORATE, SPEC_ID = 54, 71, 1
EXECUTION_MODE, LOCAL_SIZE, BUILT_IN, WORKGROUP_SIZE = 16, 17, 11, 25
MASK = 0xFFFFFFFF
_FOLDS: dict[int, Callable[..., int]] = {
    128: operator.add,
    130: operator.sub,
    132: operator.mul,
    # A division by zero can only be in a branch that the other constants rule out.
    134: lambda a, b: a // b if b else 0,
    137: lambda a, b: a % b if b else 0,
    164: operator.eq,
    165: operator.ne,
    166: operator.or_,
    167: operator.and_,
    168: operator.not_,
    169: lambda chosen, a, b: a if chosen else b,
    170: operator.eq,
    171: operator.ne,
    172: operator.gt,
    174: operator.ge,
    176: operator.lt,
    178: operator.le,
    194: operator.rshift,
    196: lambda a, b: a << min(b, 32),
    197: operator.or_,
    198: operator.xor,
    199: operator.and_,
}
"""By SPIR-V opcode, on unsigned numbers and booleans."""


@functools.lru_cache(maxsize=256)
def frozen(spirv: bytes, constants: tuple[int, ...]) -> tuple[bytes, ...]:
    """The module in parts: its declarations, and then each function.

    Only the declarations depend on `constants`, so a file can store the functions once.
    """
    header, declarations, functions = _parts(spirv)
    words, ids, values, booleans = list(header), dict[int, int](), dict[int, int](), set[int]()
    size_id = size_at = 0
    for instruction in declarations:
        op, operands = instruction[0] & 0xFFFF, instruction[1:]
        if op == DECORATE and operands[1] == SPEC_ID:
            ids[operands[0]] = operands[2]
            continue
        if op == DECORATE and operands[1:] == [BUILT_IN, WORKGROUP_SIZE]:
            size_id = operands[0]
        elif op == EXECUTION_MODE and operands[1] == LOCAL_SIZE:
            size_at = len(words) + 3
        elif op == TYPE_BOOL:
            booleans.add(operands[0])
        elif op in (TRUE, FALSE, CONSTANT):
            values[operands[1]] = operands[2] if op == CONSTANT else int(op == TRUE)
        elif op == SPEC_COMPOSITE:
            instruction = encoded(COMPOSITE, *operands)
            if operands[1] == size_id:
                # Godot reads a workgroup's size from the execution mode alone.
                words[size_at] = values[operands[2]]
        elif SPEC_TRUE <= op <= SPEC_OP:
            kind, result = operands[:2]
            if op == SPEC_OP:
                value = int(_FOLDS[operands[2]](*(values[name] for name in operands[3:]))) & MASK
            elif ids[result] < len(constants):
                value = constants[ids[result]]
            else:
                value = operands[2] if op == SPEC_CONSTANT else int(op == SPEC_TRUE)
            values[result] = value
            if kind in booleans:
                instruction = encoded(TRUE if value else FALSE, kind, result)
            else:
                instruction = encoded(CONSTANT, kind, result, value)
        words += instruction
    return _packed(words), *functions


@functools.lru_cache(maxsize=32)
def _parts(spirv: bytes) -> tuple[list[int], list[list[int]], list[bytes]]:
    words = list(struct.unpack(f"<{len(spirv) // 4}I", spirv))
    declarations, functions = list[list[int]](), list[list[int]]()
    for instruction in instructions(words):
        if instruction[0] & 0xFFFF == FUNCTION:
            functions.append([])
        if functions:
            functions[-1] += instruction
        else:
            declarations.append(instruction)
    return words[:HEADER_WORDS], declarations, list(map(_packed, functions))


def _packed(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)
