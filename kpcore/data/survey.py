"""Measures where each feature's values lie, in a way that a few stray ones cannot spoil."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kpcore.data.features import Limits
from kpcore.graph.value import Array

SAMPLED_VALUES = 1 << 18
FEWEST_ROWS = 20
"""Among fewer, a stray value cannot be told from a rare one."""
USUAL = 6.0
"""So many spreads from the mean are usual. Unscaled, a spread is 1."""
STRAY = 20.0
"""A stray value lies so many times as far from the middle as 98% of the different values do."""
FINEST = 1e-4
"""With a spread under this share of its mean, a feature would lose its detail in float32."""
ROUGH = 8192.0
"""Beyond this, float32 keeps under three decimals."""


@dataclass(frozen=True, eq=False)
class Survey:
    """addons/kompute/values/survey.gd is its twin."""

    count: int
    mean: Array
    spread: Array
    """The standard deviation, or more if some value would otherwise be beyond what is usual."""
    is_dense: Array
    """Whether the spread is not due to a few rows alone."""
    is_mostly_off: Array
    """Whether over half of the rows have the lowest value, as a pixel at an image's edge does."""
    limits: dict[int, Limits]
    """The mean and the spread are of the values within these, before the origin is subtracted."""


def spread_out(count: int, most: int) -> Array:
    """Up to `most` of `count` places. Steps of the golden ratio fall in with no pattern of rows."""
    if count <= most:
        return np.arange(count)
    return (np.arange(most) * 0.6180339887498949 % 1 * count).astype(np.intp)


def survey(
    rows: Array,
    earlier: Mapping[int, Limits] | None = None,
    known: tuple[Array, Array] | None = None,
    most_strays: float = 1.0,
) -> Survey:
    """Of a matrix. Only the extremes are taken from all its rows.

    Args:
        earlier: The limits that a model has. Each stays until ordinary values lie beyond it.
        known: The mean and the spread that a trained model is used to. No limit cuts into that.
        most_strays: If more than this share of the rows would be strays, they are not.
    """
    count, width = rows.shape
    most = min(max(SAMPLED_VALUES // width, 256), 4096)
    sample = rows[spread_out(count, most)].astype(np.float64)
    extremes = np.stack([rows.min(axis=0), rows.max(axis=0)]).astype(np.float64)
    centre, known_spread = known or (np.zeros(width), np.ones(width))
    usual = np.stack([centre - USUAL * known_spread, centre + USUAL * known_spread])
    limits = dict(earlier or {})
    suspects = np.flatnonzero((extremes[0] < usual[0]) | (extremes[1] > usual[1])).tolist()
    for place in sorted({*suspects, *limits}) if count >= FEWEST_ROWS else ():
        values = np.unique(np.append(sample[:, place], extremes[:, place]))
        low, high = _bulk(values, usual[0, place], usual[1, place], keeps_usual=known is not None)
        strays = np.count_nonzero((sample[:, place] < low) | (sample[:, place] > high))
        if strays <= max(1, most_strays * len(sample)):
            limits[place] = _moved(limits.get(place, Limits()), low, high, values)
    for place, own in limits.items():
        for values in (sample, extremes):
            values[:, place] = values[:, place].clip(own.low, own.high)
    mean, deviation = sample.mean(axis=0), sample.std(axis=0)
    farthest = np.abs(extremes - mean).max(axis=0)
    spread = np.where(extremes[0] < extremes[1], np.maximum(deviation, farthest / USUAL), 0.0)
    widest = np.maximum(spread, known_spread) if known else spread
    for place in np.flatnonzero((sample.astype(np.float32) != sample).any(axis=0)).tolist():
        own = limits.get(place, Limits())
        distance = abs(mean[place] - own.origin)
        if widest[place] < FINEST * distance and (spread[place] > 0 or distance > ROUGH):
            limits[place] = own._replace(origin=float(mean[place]))
    limits = {place: own for place, own in sorted(limits.items()) if own != Limits()}
    is_mostly_off = (sample == extremes[0]).mean(axis=0) > 0.5
    return Survey(count, mean, spread, 8 * deviation >= farthest, is_mostly_off, limits)


def _bulk(values: Array, low: float, high: float, keeps_usual: bool) -> tuple[float, float]:
    """The limits that keep strays in, for different values in order, and their usual range.

    Counting each value once finds a marker such as 999999, however many rows have it.
    """
    middle, found = values[len(values) // 2], Limits()
    distances = np.sort(np.abs(values - middle))
    reach = STRAY * distances[-1 - max(1, len(values) // 50)] if len(values) > 2 else np.inf
    room = 2 * distances[distances <= reach][-1]
    if values[0] < min(middle - reach, low):
        found = found._replace(low=min(middle - room, low if keeps_usual else np.inf))
    if values[-1] > max(middle + reach, high):
        found = found._replace(high=max(middle + room, high if keeps_usual else -np.inf))
    return float(found.low), float(found.high)


def _moved(old: Limits, low: float, high: float, values: Array) -> Limits:
    """A limit that exists gives way only to several different values that are no strays."""
    below = np.count_nonzero((values >= low) & (values < old.low))
    above = np.count_nonzero((values <= high) & (values > old.high))
    low = low if old.low == Limits().low or below > 2 else old.low
    high = high if old.high == Limits().high or above > 2 else old.high
    return old._replace(low=low, high=high) if low <= high else old
