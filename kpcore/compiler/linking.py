"""Gives a kernel's function `program` a new body: a list of calls with constant arguments.

Specialisation constants could choose among calls too, but drivers inline every candidate before
they drop the unused ones, which took NVIDIA's half a minute for a network of three layers.

The kernel's `main` must call `program` and nothing else. As compiled, `program` calls each function
on offer once, and a call names its function by its place in that list. Arguments are `const uint`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

HEADER_WORDS, BOUND = 5, 3
TYPE_INT, CONSTANT, FUNCTION, FUNCTION_CALL = 21, 43, 54, 57

Call = tuple[int, ...]
"""The function, and then its arguments."""


def link(spirv: bytes, calls: Sequence[Call]) -> bytes:
    words = np.frombuffer(spirv, "<u4").tolist()
    code = list(instructions(words))
    kinds = [item[0] & 0xFFFF for item in code]
    main = kinds.index(FUNCTION)
    program = code[kinds.index(FUNCTION_CALL, main)][3]
    start = next(i for i, kind in enumerate(kinds) if kind == FUNCTION and code[i][2] == program)
    first = kinds.index(FUNCTION_CALL, start)
    menu = list(itertools.takewhile(lambda item: item[0] & 0xFFFF == FUNCTION_CALL, code[first:]))
    uint = next(item[1] for item in code if item[0] & 0xFFFF == TYPE_INT and item[2:] == [32, 0])

    ids = itertools.count(words[BOUND])
    numbers = {number: next(ids) for number in sorted({n for call in calls for n in call[1:]})}
    constants = [encoded(CONSTANT, uint, name, number) for number, name in numbers.items()]
    body = []
    for function, *arguments in calls:
        _, void, _, callee, *expected = menu[function]
        assert len(arguments) == len(expected)
        body.append(
            encoded(FUNCTION_CALL, void, next(ids), callee, *map(numbers.__getitem__, arguments))
        )
    words[BOUND] = next(ids)
    code = [*code[:main], *constants, *code[main:first], *body, *code[first + len(menu) :]]
    return np.array([*words[:HEADER_WORDS], *itertools.chain(*code)], "<u4").tobytes()


def instructions(words: list[int]) -> Iterator[list[int]]:
    at = HEADER_WORDS
    while at < len(words):
        yield words[at : (at := at + (words[at] >> 16))]


def encoded(kind: int, *operands: int) -> list[int]:
    return [1 + len(operands) << 16 | kind, *operands]
