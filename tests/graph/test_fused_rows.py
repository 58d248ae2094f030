"""The fused kernel for narrow networks. Software drivers do not choose it, so these force it."""

from dataclasses import replace

import numpy as np
import pytest
from graph_kit import assert_plan_agrees, network

from kpcore import nn
from kpcore.compiler.network.inference import compile_inference
from kpcore.compiler.target import Target

FUSING = {"fused_bytes": 32 << 10, "busy_groups": 8}


def kernels(outputs, **limits):
    plan = compile_inference(outputs, replace(Target(), **FUSING | limits))
    return [dispatch.kernel.removeprefix("network/") for dispatch in plan.programs["predict"]]


@pytest.mark.parametrize(
    ("rows", "widths", "loss", "activation"),
    [
        (300, (64, 64, 64, 8), "mse", "tanh"),
        (64, (64, 64, 10), "cross_entropy", "relu"),
        (77, (3, 49, 1), "bce", "softplus"),
        (5, (1, 301, 7), "huber", "sigmoid"),
        (8200, (5, 100, 3), "mse", "relu"),
    ],
)
def test_a_whole_step_is_one_dispatch_and_matches_float64(rows, widths, loss, activation):
    outputs, arrays = network(rows, widths, loss, activation)
    assert kernels(outputs).count("rows") == 1
    assert "product" not in kernels(outputs)
    assert_plan_agrees(outputs, arrays, "vulkan", 1e-4, **FUSING)


def test_layers_too_wide_for_it_take_the_general_path_around_it():
    outputs, arrays = network(21, (600, 200, 200, 5), "cross_entropy")
    assert kernels(outputs).count("rows") == 1
    assert "product" in kernels(outputs)
    assert_plan_agrees(outputs, arrays, "vulkan", 1e-4, **FUSING)


@pytest.mark.parametrize(("widths", "shared"), [((8,) * 40, 32 << 10), ((64, 64, 64, 8), 1024)])
def test_a_network_too_deep_or_too_large_for_shared_memory_is_not_fused(widths, shared):
    outputs, arrays = network(40, widths)
    assert "rows" not in kernels(outputs, fused_bytes=shared)
    assert_plan_agrees(outputs, arrays, "cpu", 1e-4, fused_bytes=shared)


@pytest.mark.parametrize("part", range(4))
@pytest.mark.slow(when=lambda part: part > 0)
def test_random_networks_match_float64(part, full):
    for seed in range(100 * part, 100 * part + (4 if full else 1)):
        random = np.random.default_rng(seed)
        widths = random.choice([1, 2, 5, 8, 17, 48, 64, 100], random.integers(2, 5)).tolist()
        rows = int(random.choice([2, 8, 17, 48, 100, 1000, 8200]))
        loss = random.choice(["mse", "bce", "cross_entropy"] if widths[-1] > 1 else ["huber"])
        outputs, arrays = network(rows, widths, loss, seed=seed)
        limits = {"fused_bytes": 16 << 10 + seed % 2, "busy_groups": 4 << 4 * (seed % 3)}
        assert_plan_agrees(outputs, arrays, "vulkan", 2e-4, **limits)


def test_fused_training_follows_numpy_through_branches_norms_and_dropout(restrict):
    restrict(**FUSING)
    random = np.random.default_rng(0)
    x, y = random.normal(size=(90, 6)), random.normal(size=(90, 3))
    first, second, last = nn.Linear(6, 12), nn.Linear(12, 12), nn.Linear(12, 3)
    norm, drop = nn.LayerNorm(12), nn.Dropout(0.2)

    def forward(rows):
        hidden = drop(nn.Tanh()(first(rows)))
        return last(norm(hidden + second(hidden)))

    trained = []
    for device in ("cpu", "vulkan"):
        model = nn.Model(forward, 6, device=device)
        trainer = nn.Trainer(model, "mse", nn.SGD(0.05), batch_size=40).fit(x, y, epochs=4)
        trained.append(model.get_weights())
    assert "rows" in [item.kernel for item in trainer.profile(x, y).kernels]
    for name, expected in trained[0].items():
        np.testing.assert_allclose(trained[1][name], expected, atol=1e-5)
