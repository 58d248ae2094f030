"""The kernels behind KomputeSummator and KomputeModelML."""

import numpy as np
import pytest

from kpcore.errors import InputError
from kpcore.kompute import godot3


def test_the_model_gives_kompute_s_figures(manager, warned):
    xi, xj = [0, 1, 1, 1, 1], [0, 0, 0, 1, 1]
    learned = godot3.train_model(manager, xj, xi, xj)
    np.testing.assert_allclose(learned, [0.00033, 1.58746, -0.79401], atol=2e-5)
    assert (godot3.predict(learned, xi, xj).tolist(), warned()) == (xj, "")


@pytest.mark.parametrize("count", [1, 129, 40_000])
def test_the_model_agrees_with_numpy(manager, count):
    x = np.random.default_rng(count).normal(size=(count, 3))
    x[:, 2] = 1
    y = x @ [1, -2, 0.5] > 0
    expected = np.array(godot3.START)
    for _ in range(100):
        expected -= 0.1 * (1 / (1 + np.exp(-x @ expected)) - y) @ x / count
    np.testing.assert_allclose(godot3.train_model(manager, y, *x.T[:2]), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (([], [], []), "at least 1"),
        (([0], [1, 2], [1]), "xi has 2, xj has 1"),
        (([2], [1], [1]), "0 or 1"),
        (([0, 1], [1, 1], [1, 1e300]), r"xj\[1\] is inf"),
    ],
)
def test_bad_columns_are_refused(manager, columns, message):
    with pytest.raises(InputError, match=message):
        godot3.train_model(manager, *columns)


def test_the_summator_keeps_its_total_past_a_refusal(manager):
    summator = godot3.Summator(manager)
    assert summator.add(1.5) == 1.5
    for value in (np.nan, 1e39):
        with pytest.raises(InputError, match="finite"):
            summator.add(value)
    assert summator.add(-4) == -2.5
