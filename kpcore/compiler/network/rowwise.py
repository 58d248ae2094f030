"""The launches of rowwise.comp and attention.comp, whose chains also reduce along rows."""

from __future__ import annotations

import math

from kpcore.compiler.network import kernels
from kpcore.compiler.network.chain import Chain
from kpcore.compiler.network.kernels import GROUP, ZEROS, Launch
from kpcore.compiler.network.views import View
from kpcore.compiler.sizes import clamp, divide_up, power_of_two_above, round_up
from kpcore.compiler.target import Target


def rowwise_into(chain: Chain, out: View, target: Target) -> Launch:
    rows, width = math.prod(out.shape[:-1]), out.shape[-1]
    in_quads = width % 4 == 0 and chain.takes_quads
    lanes = _lanes(rows, width // 4 if in_quads else width, 1, target)
    group, each = max(GROUP, lanes), divide_up(width, lanes)
    return Launch(
        "rowwise",
        kernels.grid(divide_up(rows, group // lanes)),
        [rows, out],
        [],
        [out],
        chain,
        {"WIDTH": width, "LANES": lanes, "EACH": round_up(each, 4) if in_quads else each},
        group=group,
        in_quads=in_quads,
        note=f"{chain.describe()}, {rows:,} rows of {width:,}",
    )


def attention(chain: Chain, values: View, keep: View | None, target: Target) -> Launch:
    """The chain's one product gives the scores. A value counts only where `keep` is not zero.

    The result has each query's heads side by side in memory, as the next layer wants them.
    """
    (scores,) = chain.products
    (heads, queries, keys, depth), width = scores.sizes, values.shape[2]
    out = View.dense((queries, heads, width)).transpose((1, 0, 2))
    sharers = power_of_two_above(divide_up(depth, 16))
    fewest = max(sharers, power_of_two_above(width // 4))
    lanes = _lanes(heads * queries, keys * max(1, sharers // 2), fewest, target)
    group = max(GROUP, lanes)
    constants = {"WIDTH": keys, "LANES": lanes, "EACH": divide_up(keys, lanes)}
    constants |= {"HEADS": heads, "QUERIES": queries, "DEPTH": depth, "VALUE_WIDTH": width}
    operands = {"QUERY": scores.left, "KEY": scores.right.transpose((0, 2, 1)), "VALUE": values}
    for name, view in operands.items():
        constants |= {f"{name}_{axis}": stride for axis, stride in enumerate(view.strides)}
    constants |= {
        "ROWS_ALIGNED": int(all(map(_has_quads, operands.values()))),
        "KEEPS": int(bool(keep)),
        "SHARERS": sharers,
    }
    return Launch(
        "attention",
        kernels.grid(divide_up(heads * queries, group // lanes)),
        [heads * queries, out, scores.left, scores.right, values, keep or 0],
        [ZEROS, *operands.values(), *filter(None, [keep])],
        [out],
        chain,
        constants,
        group=group,
        note=f"{heads:,} heads, {queries:,} queries of {keys:,} keys: {chain.describe()}",
        work=heads * queries * keys * (depth + width),
    )


def _has_quads(view: View) -> bool:
    """Whether its rows are whole vec4s of the arena."""
    strides = (stride for n, stride in zip(view.shape, view.strides[:-1], strict=False) if n > 1)
    return view.strides[-1] == 1 and view.is_aligned(view.shape[-1], *strides)


def _lanes(rows: int, pieces: int, fewest: int, target: Target) -> int:
    """Few rows are spread as thinly as can be. With many, each invocation takes four pieces."""
    if rows * pieces <= GROUP * target.busy_groups:
        return clamp(power_of_two_above(pieces), fewest, target.most_invocations)
    return clamp(power_of_two_above(divide_up(pieces, 4)), fewest, GROUP)
