"""A scatter with no atomics: sort the indices, and sum each one's part of the sorted list."""

from __future__ import annotations

import math

from kpcore.compiler.network.kernels import Launch, spelt, spread
from kpcore.compiler.network.views import View
from kpcore.compiler.target import Target

MOST_WAYS = 16
"""The runs that one pass of the sort merges."""
SHORT_LIST = 128
"""Up to this many indices are sorted in one pass, and summed with no blocks."""


def scatter_into(values: View, indices: View, out: View, target: Target) -> list[Launch]:
    """All three are dense."""
    count, rows = indices.size, out.shape[0]
    width, is_short = out.size // rows, count <= SHORT_LIST or not target.runs_shaders
    passes = 1 if is_short else math.ceil(math.log(count, MOST_WAYS))
    ways = next(
        ways for ways in range(int(count ** (1 / passes)), count + 1) if ways**passes >= count
    )
    launches, listed = [], indices
    for run in (ways**number for number in range(passes)):
        source, listed = listed, View.dense((2, count))
        header: list[int | View] = [count, listed, source, run, ways, rows]
        note, work = f"{count:,} indices", count * ways * run.bit_length()
        launches.append(
            Launch("sort", spread(count), header, [source], [listed], note=note, work=work)
        )

    block = count + 1 if is_short else math.isqrt(count)
    sums = [] if is_short else [View.dense((count // block, width))]
    for result in (*sums, out):
        is_last = result is out
        launches.append(
            Launch(
                "scatter",
                spread(result.size),
                [result.size, result, values, width, listed, count, block, sums[0] if sums else 0],
                [values, listed, *sums * is_last],
                [result],
                constants={"MODE": int(is_last)},
                note=f"{count:,} rows into {spelt(result.shape)}",
                work=values.size + result.size * count.bit_length(),
            )
        )
    return launches
