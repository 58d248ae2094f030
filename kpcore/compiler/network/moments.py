"""The launches of moments.comp, which normalising over whole images needs."""

from __future__ import annotations

from kpcore.compiler.network import kernels
from kpcore.compiler.network.kernels import GROUP, Launch
from kpcore.compiler.network.views import View
from kpcore.compiler.sizes import divide_up

PART = 32 * GROUP
"""As in shaders/network/moments.comp."""


def moments_into(source: View, out: View) -> list[Launch]:
    """`out` gets the sum of each run of `source`, and then each one's squares about its mean."""
    count = out.size // 2
    span = source.size // count
    parts = divide_up(span, PART)

    def launch(merges: int, given: View, made: View) -> Launch:
        return Launch(
            "moments",
            kernels.grid(made.size // 2),
            [count, made, given, span, parts],
            [given],
            [made],
            constants={"MERGES": merges},
            note=f"mean and variance of {given.size // count // (1 + merges):,}, {count:,} times",
            work=given.size,
        )

    if parts == 1:
        return [launch(0, source, out)]
    partials = View.dense((2, count, parts))
    return [launch(0, source, partials), launch(1, partials, out)]
