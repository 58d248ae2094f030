"""Every kernel variant against float64, on awkward shapes and with lowered limits."""

import random
from dataclasses import asdict

import logistic_reference as reference
import numpy as np
import pytest
from logistic_reference import blobs, weights_of

from kpcore import LogisticRegression
from kpcore.compiler.target import Target
from kpcore.errors import DeviceError

LIMITS = {
    "native": {},
    "guaranteed": asdict(Target()),
    "small-buffers": {"buffer_bytes": 48 << 10},
}
SHAPES = [
    (2, 1, 2),
    (1001, 2, 2),
    (9001, 2, 5),
    (777, 3, 2),
    (517, 64, 2),
    (300, 37, 10),
    (260, 2, 40),
    (67, 1030, 3),
    (90, 150, 3),
]


def check_descent(rows, features, classes, weighted, device):
    x, y = blobs(rows, features, classes)
    options = {"l2": 0.0, "sample_weight": None}
    if weighted:
        options = {"l2": 0.03, "sample_weight": np.random.default_rng(1).uniform(0.1, 3, rows)}
    model = LogisticRegression("gd", 0.05, 6, options["l2"], device)
    model.fit(x, y, options["sample_weight"])
    weights, losses = reference.descend(x, y, 0.05, 6, **options)
    assert model.device_.startswith(device)
    np.testing.assert_allclose(weights_of(model), weights, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(model.loss_history_, losses, rtol=2e-5)
    expected = reference.probabilities(x, weights_of(model))
    np.testing.assert_allclose(model.predict_proba(x), expected, atol=2e-6)
    assert np.array_equal(model.predict(x), model.predict_proba(x).argmax(axis=1))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("limits", LIMITS)
def test_descent_on_vulkan_matches_float64(shape, limits, restrict):
    restrict(**LIMITS[limits])
    weighted = (SHAPES.index(shape) + list(LIMITS).index(limits)) % 2
    check_descent(*shape, weighted, "vulkan")


@pytest.mark.parametrize("shape", [*SHAPES, (300_000, 5, 3)], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_descent_on_numpy_matches_float64(shape, weighted):
    check_descent(*shape, weighted, "cpu")


def test_descent_on_random_shapes(full, restrict):
    chance = random.Random(0)
    for _ in range(30 if full else 4):
        classes, features = chance.choice([2, 2, 3, 4, 7, 16, 17]), int(2 ** chance.uniform(0, 8))
        restrict(**LIMITS[chance.choice(list(LIMITS))])
        check_descent(
            chance.randint(classes, 3000), features, classes, chance.randint(0, 1), "vulkan"
        )


@pytest.mark.parametrize(
    ("shape", "limits"),
    [
        ((5000, 2, 3), {"buffer_bytes": 16 << 10}),
        ((700, 150, 2), LIMITS["guaranteed"]),
        ((400, 30, 20), {"buffer_bytes": 48 << 10}),
    ],
    ids=str,
)
def test_the_default_solver_reaches_the_optimum_under_lowered_limits(shape, limits, restrict):
    restrict(**limits)
    x, y = blobs(*shape)
    x = x * np.logspace(-3, 3, shape[1]) + 50 * np.logspace(-3, 3, shape[1])
    model = LogisticRegression(l2=0.01, device="vulkan").fit(x, y)
    assert model.converged_
    assert reference.excess(model, x, y, l2=0.01) < 1e-5


@pytest.mark.parametrize("shape", [(12, 200_000, 2), (3000, 8, 1500), (1_200_000, 2, 2)], ids=str)
@pytest.mark.slow(when=lambda shape: shape == (3000, 8, 1500))
def test_long_loops_are_cut_short_of_the_software_drivers_limit(shape, restrict):
    restrict(busy_groups=1, products_per_second=1e12)
    x, y = blobs(*shape)
    on = {
        device: LogisticRegression(iterations=2, l2=0.01, device=device).fit(x, y)
        for device in ("cpu", "vulkan")
    }
    np.testing.assert_allclose(weights_of(on["vulkan"]), weights_of(on["cpu"]), atol=2e-3)


@pytest.mark.slow
def test_data_beyond_the_guaranteed_buffer_range_is_split(restrict):
    restrict(buffer_bytes=128 << 20, products_per_second=1e12)
    check_descent(600_000, 64, 2, False, "vulkan")


def test_a_model_too_large_for_the_device_says_so(restrict):
    restrict(buffer_bytes=16 << 10)
    with pytest.raises(DeviceError, match=r'too large.*device="cpu"'):
        LogisticRegression(device="vulkan").fit(*blobs(10, 5000, 2))


@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_results_repeat_bit_for_bit(solver, device):
    x, y = blobs(9001, 2, 5)
    first, second = (LogisticRegression(solver, device=device).fit(x, y) for _ in range(2))
    assert weights_of(first).tobytes() == weights_of(second).tobytes()
