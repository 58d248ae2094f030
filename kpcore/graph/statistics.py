"""Running means and variances, as ordinary operators."""

from __future__ import annotations

from typing import NamedTuple

from kpcore.graph.value import Value, apply


class Moments(NamedTuple):
    count: Value  # type: ignore[assignment]
    mean: Value
    variance: Value

    @classmethod
    def of(cls, rows: Value, live: Value) -> Moments:
        """Of each column, over the rows where `live` is 1."""
        count = live.sum(0)
        share = live / apply("maximum", count, 1.0)
        # Measuring from one row gives a constant feature a variance of exactly zero.
        first = apply("slice", rows, axis=0, start=0, stop=1)
        mean = first + ((rows - first) * share).sum(0)
        return cls(count, mean, ((rows - mean) * (rows - mean) * share).sum(0))

    def after(self, past: Moments) -> Moments:
        """The moments of the past's rows and of these together."""
        count = past.count + self.count
        kept, shift = past.count / apply("maximum", count, 1.0), self.mean - past.mean
        variance = kept * past.variance + (1.0 - kept) * (self.variance + kept * shift * shift)
        return Moments(count, self.mean - kept * shift, variance)

    def scale(self, noise: float = 1e-6, least: float = 1e-15) -> Value:
        """One over the spread. What never varied keeps its units, rather than blowing up later.

        A spread counts as none if it is within `noise` times the mean, or below `least`.
        """
        spread = apply("sqrt", self.variance)
        is_constant = apply("greater", noise * apply("abs", self.mean) + least, spread)
        return 1.0 / (apply("mask", spread, 1.0 - is_constant) + is_constant)
