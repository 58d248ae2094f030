"""The launches of reduce.comp, which takes sums and maxima."""

from __future__ import annotations

import math
from collections.abc import Sequence

from kpcore.compiler.network.chain import Chain
from kpcore.compiler.network.kernels import GROUP, Launch, grid
from kpcore.compiler.network.views import View
from kpcore.compiler.sizes import clamp, divide_up, power_of_two_above, round_up
from kpcore.compiler.target import Target

MOST_EACH = 64
"""Bounds the values of one invocation, and so its loop and the rounding error of its sum."""
SHORT_RUN = 16
"""One invocation takes a run of up to this many by itself."""
SECTOR = 8
"""The floats that a GPU fetches at once. So many neighbours should read side by side."""


def reduce_into(chain: Chain, out: View, code: int, target: Target) -> list[Launch]:
    """The chain's last axes are the ones to reduce."""
    length = math.prod(chain.shape) // out.size
    # Where memory runs along the outputs, neighbouring invocations take neighbouring outputs.
    across = out.size > 1 and all(view.strides[-1] != 1 for view in chain.operands)
    lanes, group = _lanes_and_group(out.size, length, across, target)
    parts = divide_up(length, lanes * MOST_EACH) if target.runs_shaders else 1
    share = round_up(divide_up(length, parts), 4)
    parts = divide_up(length, share)
    partials = View.dense((parts, out.size)) if parts > 1 else out
    # The turns are of equal length, and as few as the registers allow.
    quads, most = divide_up(share, 4 * lanes), 8 if len(chain.operands) < 2 else 4
    constants = {"MODE": code, "LANES": lanes, "ACROSS": int(across)}
    constants["TOGETHER"] = divide_up(quads, divide_up(quads, most))
    constants["WHOLE"] = length if length <= SHORT_RUN else 0
    first = Launch(
        "reduce",
        grid(divide_up(out.size, group // lanes) * parts),
        [out.size, partials, length, parts, share],
        [],
        [partials],
        chain,
        constants,
        group=group,
        in_quads=length % 4 == 0 and chain.takes_quads and not across,
        note=f"{'maximum' if code else 'sum'} of {length:,}, {out.size:,} times",
    )
    if parts == 1:
        return [first]
    rest = partials.transpose((1, 0))
    return [first, *reduce_into(Chain(rest, rest.shape), out, code, target)]


def sum_into(partials: View, out: View, target: Target) -> list[Launch]:
    """Sum a matrix's rows."""
    columns = partials.transpose((1, 0))
    return reduce_into(Chain(columns, columns.shape), out, 0, target)


def summands(launches: Sequence[Launch], total: View) -> View:
    """The row of numbers that one of the launches sums into `total`, or else `total` itself."""
    for launch in launches:
        out, chain = launch.writes[0], launch.chain
        if launch.kernel != "reduce" or launch.constants["MODE"] or not chain or chain.has_steps:
            continue
        place = -1 if out.block.offset is None else total.offset - out.offset
        if 0 <= place < out.size and chain.shape[:-1] == (out.size,):
            return chain.operands[0].slice(0, place, place + 1)
    return total


def _lanes_and_group(runs: int, length: int, across: bool, target: Target) -> tuple[int, int]:
    """A run gets more lanes until all the runs together fill the device."""
    filling = GROUP * target.busy_groups
    fewest, neighbours = (1, SECTOR) if across else (SECTOR, 1)
    wanted = min(max(divide_up(length, MOST_EACH), filling // runs), divide_up(length, 4))
    lanes = clamp(power_of_two_above(wanted), fewest, target.most_invocations // neighbours)
    lanes = 1 if length <= SHORT_RUN else lanes
    # A GPU starts workgroups slowly, so very many short ones are better made larger.
    is_many = runs * lanes > 2 * filling
    return lanes, target.most_invocations if is_many else max(GROUP, lanes * neighbours)
