"""Integer arithmetic for sizing buffers and dispatches."""

from collections.abc import Iterable


def divide_up(count: int, unit: int) -> int:
    return -(-count // unit)


def round_up(count: int, unit: int) -> int:
    return divide_up(count, unit) * unit


def power_of_two_above(count: int) -> int:
    """The least power of two that is at least `count`."""
    return 1 << max(count - 1, 0).bit_length()


def clamp(value: int, lowest: int, highest: int) -> int:
    """`value` within the bounds. If they cross, `lowest` wins."""
    return max(lowest, min(value, highest))


def first_gap(taken: Iterable[tuple[int, int]], size: int, start: int, alignment: int = 1) -> int:
    """The first room for `size` from `start`. `taken` are starts and sizes, which may overlap."""
    for offset, length in sorted(taken):
        if offset - start >= size:
            break
        start = max(start, round_up(offset + length, alignment))
    return start
