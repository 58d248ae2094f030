"""The launches of update.comp, which end a training step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from kpcore.compiler.network.kernels import Launch, spread
from kpcore.compiler.network.views import View

VECTORS = ("weights", "first", "second", "best", "backup")


def with_updates(
    work: Sequence[Launch], views: Mapping[str, View], slope: View, adaptive: bool
) -> tuple[list[Launch], list[Launch]]:
    """What is left of `work`, and the updates for all of `slope`.

    Where a launch only adds up the parts of a split product for the update, the update does that.
    """

    def update(start: int, end: int, partials: View | None = None) -> Launch:
        vectors = [views[name].slice(0, start, end) if name in views else 0 for name in VECTORS]
        source = partials or slope.slice(0, start, end)
        return Launch(
            "update",
            spread(end - start),
            [end - start, int(adaptive), source, *vectors],
            [source],
            [vector for vector in vectors if isinstance(vector, View)],
            constants={"PARTS": source.size // (end - start)},
            buffers=("control",),
            note=f"{end - start:,} parameters",
        )

    sums = [launch for launch in work if _only_adds_parts(launch, slope, work)]
    updates, done = [], 0
    for launch in sorted(sums, key=lambda launch: launch.writes[0].offset):
        start = launch.writes[0].offset - slope.offset
        updates += [update(done, start)] if start > done else []
        done = start + launch.writes[0].size
        updates.append(update(start, done, launch.reads[0]))
    updates += [update(done, slope.size)] if slope.size > done else []
    return [launch for launch in work if launch not in sums], updates


def _only_adds_parts(launch: Launch, slope: View, work: Sequence[Launch]) -> bool:
    if launch.kernel != "map" or not launch.reads or not launch.chain or launch.chain.has_steps:
        return False
    out, sources = launch.writes[0], (view for other in work for view in other.sources)
    return _overlap(out, slope) and not any(_overlap(out, view) for view in sources)


def _overlap(a: View, b: View) -> bool:
    have_places = a.block.offset is not None and b.block.offset is not None
    return have_places and a.span[0] < b.span[1] and b.span[0] < a.span[1]
