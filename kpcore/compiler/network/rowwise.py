"""The launches of rowwise.comp and attention.comp, whose chains also reduce along rows."""

from __future__ import annotations

import math

from kpcore.compiler.network import kernels
from kpcore.compiler.network.chain import Chain
from kpcore.compiler.network.kernels import GROUP, Launch
from kpcore.compiler.network.views import View
from kpcore.compiler.sizes import clamp, divide_up, power_of_two_above
from kpcore.compiler.target import Target


def rowwise_into(chain: Chain, out: View, target: Target) -> Launch:
    rows, width = math.prod(out.shape[:-1]), out.shape[-1]
    constants = _sharing(rows, width, target)
    return Launch(
        "rowwise",
        kernels.grid(divide_up(rows, GROUP // constants["LANES"])),
        [rows, out, 0, 0],
        [],
        [out],
        chain,
        constants,
        note=f"{chain.describe()}, {rows:,} rows of {width:,}",
    )


def attention(chain: Chain, values: View, keep: View | None, target: Target) -> Launch:
    """The chain's one product gives the scores. A value counts only where `keep` is not zero.

    The result has each query's heads side by side in memory, as the next layer wants them.
    """
    (scores,) = chain.products
    (heads, queries, keys, depth), width = scores.sizes, values.shape[2]
    out = View.dense((queries, heads, width)).transpose((1, 0, 2))
    constants = _sharing(heads * queries, keys, target, power_of_two_above(width // 4))
    constants |= {"HEADS": heads, "QUERIES": queries, "DEPTH": depth, "VALUE_WIDTH": width}
    operands = {"QUERY": scores.left, "KEY": scores.right.transpose((0, 2, 1)), "VALUE": values}
    for name, view in operands.items():
        constants |= {f"{name}_{axis}": stride for axis, stride in enumerate(view.strides)}
    constants |= {
        "IN_QUADS": int(all(map(_has_quads, operands.values()))),
        "KEEPS": int(bool(keep)),
    }
    return Launch(
        "attention",
        kernels.grid(divide_up(heads * queries, GROUP // constants["LANES"])),
        [heads * queries, out, scores.left, scores.right, values, keep or 0, 0, 0],
        [*operands.values(), *filter(None, [keep])],
        [out],
        chain,
        constants,
        note=f"{heads:,} heads, {queries:,} queries of {keys:,} keys: {chain.describe()}",
        work=heads * queries * keys * (depth + width),
    )


def _has_quads(view: View) -> bool:
    """Whether its rows are whole vec4s of the arena."""
    strides = (stride for n, stride in zip(view.shape, view.strides[:-1], strict=False) if n > 1)
    return view.strides[-1] == 1 and view.is_aligned(view.shape[-1], *strides)


def _sharing(rows: int, width: int, target: Target, fewest_lanes: int = 1) -> dict[str, int]:
    """Few rows are spread as thinly as can be. With many, each invocation takes four elements."""
    each = 1 if rows * width <= GROUP * target.busy_groups else 4
    lanes = clamp(power_of_two_above(divide_up(width, each)), fewest_lanes, GROUP)
    return {"WIDTH": width, "LANES": lanes, "EACH": divide_up(width, lanes)}
