"""Running means and variances, as ordinary operators."""

from __future__ import annotations

from typing import NamedTuple

from kpcore.graph.checks import MAX_FLOAT
from kpcore.graph.functions import where
from kpcore.graph.value import Value, apply

STRAY_DISTANCE = 30.0
"""A value may be a stray if it is this many times farther out than is typical."""
MOST_STRAYS = 0.04
"""If a greater share of a column is that far out, those values are part of the data."""
PRIOR_SHARE = 0.01


class Moments(NamedTuple):
    count: Value  # type: ignore[assignment]
    mean: Value
    variance: Value

    @classmethod
    def of(cls, rows: Value, live: Value, origin: Value | None = None) -> Moments:
        """Of each column, over the rows where `live` is 1. `origin` is one of its values."""
        count = live.sum(0)
        share = live / apply("maximum", count, 1.0)
        # Measuring from one row gives a constant feature a variance of exactly zero.
        first = apply("slice", rows, axis=0, start=0, stop=1) if origin is None else origin
        mean = first + ((rows - first) * share).sum(0)
        return cls(count, mean, ((rows - mean) * (rows - mean) * share).sum(0))

    @classmethod
    def without_strays(cls, rows: Value, live: Value, usual_spread: Value) -> Moments:
        """Like `of`, but a few values that lie far from all the others are left out.

        `usual_spread` decides what is far in a column whose other values are all the same.
        """
        count, centre = live.sum(0), _central_value(rows, live)
        distance = apply("abs", rows - centre)
        limit = STRAY_DISTANCE * typical_size(distance, live, usual_spread)
        is_far = apply("greater", distance, limit) * live
        are_few = apply("greater", MOST_STRAYS * count + 1.0, is_far.sum(0))
        return cls.of(rows, live - is_far * are_few, centre)._replace(count=count)

    def after(self, past: Moments) -> Moments:
        """The moments of the past's rows and of these together."""
        count = past.count + self.count
        kept, shift = past.count / apply("maximum", count, 1.0), self.mean - past.mean
        variance = kept * past.variance + (1.0 - kept) * (self.variance + kept * shift * shift)
        return Moments(count, self.mean - kept * shift, variance)

    def scale(self, noise: float = 1e-6, least: float = 1e-15) -> Value:
        """One over the spread. What never varied keeps its units, rather than blowing up later."""
        return 1.0 / where(self.is_constant(noise, least), 1.0, apply("sqrt", self.variance))

    def is_constant(self, noise: float = 1e-6, least: float = 1e-15) -> Value:
        """1 where the spread is within `noise` times the mean, or below `least`."""
        return apply(
            "greater", noise * apply("abs", self.mean) + least, apply("sqrt", self.variance)
        )


def typical_size(sizes: Value, live: Value, prior: Value) -> Value:
    """The geometric mean of each column's positive values, which a huge one hardly moves.

    `prior` counts as a small share of the rows, so it prevails where nearly all are zero.
    """
    counts = apply("greater", sizes, 0.0) * live
    logs = (apply("log", apply("maximum", sizes, 1e-30)) * counts).sum(0)
    weight = PRIOR_SHARE * apply("maximum", live.sum(0), 1.0)
    return apply("exp", (logs + weight * apply("log", prior)) / (counts.sum(0) + weight))


def _central_value(rows: Value, live: Value) -> Value:
    """Each column's value nearest to its mean. Strays move the mean, but are still far from it."""
    mean = (rows * live).sum(0) / apply("maximum", live.sum(0), 1.0)
    nearness = where(live, -apply("abs", rows - mean), -MAX_FLOAT)
    is_nearest = apply("equal", nearness, apply("max", nearness, axes=(0,)))
    return apply("max", where(is_nearest, rows, -MAX_FLOAT), axes=(0,))
