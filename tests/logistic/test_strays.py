"""Stray values and far origins, which the default solver takes as they come."""

import numpy as np
import pytest
from support import reopened

import kpcore

DISTANCES = np.random.default_rng(0).uniform(0, 1000, (500, 1))
FLEES = DISTANCES[:, 0] < 400


@pytest.mark.parametrize("stray", [999999, -1e15])
def test_one_stray_row_spoils_nothing(stray, device):
    rows, labels = np.vstack([DISTANCES, [[stray]]]), np.append(FLEES, stray < 0)
    model = kpcore.LogisticRegression(device=device).fit(rows, labels)
    assert reopened(model).score(rows, labels) > 0.98


def test_timestamps_that_span_a_minute(device):
    rows = 1.8e9 + 0.06 * DISTANCES
    model = reopened(kpcore.LogisticRegression(device=device).fit(rows, FLEES))
    assert model.score(rows, FLEES) > 0.98
    by_hand = (rows @ model.coef_.T + model.intercept_)[:, 0] > 0
    assert (by_hand == FLEES).mean() > 0.98


@pytest.mark.parametrize("batch", [5, 50])
@pytest.mark.parametrize("origin", [0, 1.8e9])
def test_a_stream_resists_a_stray_row(batch, origin):
    rows, model = origin + 0.06 * DISTANCES, kpcore.LogisticRegression(device="cpu")
    spoilt = rows.copy()
    spoilt[np.flatnonzero(~FLEES)[60]] += 999999
    for first in range(0, 500, batch):
        part = slice(first, first + batch)
        model.partial_fit(spoilt[part], FLEES[part], classes=[False, True])
    assert model.score(rows, FLEES) > 0.95


@pytest.mark.parametrize("sign", [1, -1])
def test_a_few_pixels_between_two_positions_decide_the_class(sign, device):
    lead = np.random.default_rng(1).uniform(-3, 3, (500, 1))
    rows, is_ahead = np.hstack([DISTANCES, sign * (DISTANCES + lead)]), lead[:, 0] > 0
    model = kpcore.LogisticRegression(device=device).fit(rows[:300], is_ahead[:300])
    assert model.score(rows[300:], is_ahead[300:]) > 0.97


def test_a_rounded_copy_of_a_feature_leaves_the_penalty_whole():
    rows = np.hstack([DISTANCES, DISTANCES.round()])
    usual, given = (kpcore.LogisticRegression(l2=l2, device="cpu") for l2 in (None, 1 / 1500))
    np.testing.assert_allclose(usual.fit(rows, FLEES).coef_, given.fit(rows, FLEES).coef_, 1e-4)
