"""The launches of moments.comp, which normalising over whole images needs."""

from __future__ import annotations

from kpcore.compiler.network import kernels
from kpcore.compiler.network.kernels import GROUP, Launch
from kpcore.compiler.network.views import View
from kpcore.compiler.sizes import divide_up
from kpcore.compiler.target import Target

MOST_HELD = 32
"""By one invocation."""


def moments_into(source: View, out: View, target: Target) -> list[Launch]:
    """`out` gets the sum of each run of `source`, and then each one's squares about its mean."""
    count = out.size // 2
    span = source.size // count
    # A larger workgroup pays only if it spares the second dispatch.
    group = next((size for size in target.group_sizes if size * MOST_HELD >= span), GROUP)
    parts = divide_up(span, group * MOST_HELD)
    each = MOST_HELD if parts > 1 else divide_up(span, group)

    def launch(merges: int, given: View, made: View) -> Launch:
        return Launch(
            "moments",
            kernels.grid(made.size // 2),
            [count, made, given, span, parts],
            [given],
            [made],
            constants={"LOCAL_SIZE": group, "GROUP": group, "MERGES": merges, "EACH": each},
            note=f"mean and variance of {given.size // count // (1 + merges):,}, {count:,} times",
            work=given.size,
        )

    if parts == 1:
        return [launch(0, source, out)]
    partials = View.dense((2, count, parts))
    return [launch(0, source, partials), launch(1, partials, out)]
