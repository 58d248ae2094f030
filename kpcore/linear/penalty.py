"""The default penalty, and the one case in which it must give way.

addons/kompute/host/logistic/penalty.gd is its twin.
"""

from __future__ import annotations

import numpy as np

from kpcore.data.survey import FEWEST_ROWS, spread_out
from kpcore.graph.value import Array

PRIOR = 1 / 3
"""The penalty is this over the total sample weight: scikit-learn's C = 1 / PRIOR."""
SAMPLED_ROWS, MOST_FEATURES = 256, 128
CLOSE, SAME = 3e-3, 1e-9
"""Two standardised features are close if the variance of their difference lies between these."""
UNHINDERED = 0.05
"""The usual penalty does no harm to a difference of this variance."""


def penalty_share(rows: Array, targets: Array) -> float:
    """The share of the penalty to apply, which is nearly always 1.

    The class may hang on a small difference between two features, as between two positions that
    are a few pixels apart. That takes large weights, which the whole penalty would forbid.
    """
    if len(rows) < FEWEST_ROWS or rows.shape[1] > MOST_FEATURES:
        return 1.0
    places = spread_out(len(rows), SAMPLED_ROWS)
    sample, classes = rows[places].astype(np.float64), targets[places].astype(np.intp)
    spread = sample.std(axis=0)
    scaled = (sample - sample.mean(axis=0)) / np.where(spread > 0, spread, 1.0)
    correlations = np.triu(scaled.T @ scaled, 1) / len(scaled)
    variances, least = 2 * (1 - np.abs(correlations)), UNHINDERED
    for one, other in np.argwhere((variances > SAME) & (variances < CLOSE)):
        difference = scaled[:, one] - np.sign(correlations[one, other]) * scaled[:, other]
        if _tells_apart(difference, classes):
            least = min(least, float(variances[one, other]))
    return least / UNHINDERED


def _tells_apart(values: Array, classes: Array) -> bool:
    """Whether the classes' means differ by far more than chance would have them."""
    counts, sums = np.bincount(classes), np.bincount(classes, values)
    between = (sums**2 / np.maximum(counts, 1)).sum()
    return bool(between > (6 + 3 * np.count_nonzero(counts)) * np.mean(values**2))
