"""Optimisers, schedules and clipping against their textbook forms."""

import math

import numpy as np
import pytest
from nn.kit import X, Y, flat, small

from kpcore import nn


def textbook(weights, optimizer, steps, clip):
    """Full-batch least squares. The last row of `weights` is the bias."""
    rows, first, second = np.hstack([X, np.ones((len(X), 1))]), 0, 0
    rate, decay = optimizer.learning_rate, optimizer.weight_decay
    for step in range(1, steps + 1):
        slope = 2 * rows.T @ (rows @ weights - Y) / Y.size
        slope *= min(1, (clip or math.inf) / np.linalg.norm(slope))
        if isinstance(optimizer, nn.AdamW):
            weights = weights * (1 - rate * decay)
        else:
            slope += decay * weights
        if isinstance(optimizer, nn.SGD):
            direction = first = optimizer.momentum * first + slope
        else:
            a, b = optimizer.beta1, optimizer.beta2
            first, second = a * first + (1 - a) * slope, b * second + (1 - b) * slope**2
            spread = np.sqrt(second / (1 - b**step)) + optimizer.epsilon
            direction = first / (1 - a**step) / spread
        weights = weights - rate * direction
    return weights


@pytest.mark.parametrize(
    ("optimizer", "clip"),
    [
        (nn.SGD(0.1), None),
        (nn.SGD(0.1, momentum=0.9, weight_decay=0.1), None),
        (nn.SGD(0.3), 0.5),
        (nn.Adam(0.02), None),
        (nn.Adam(0.02, 0.5, 0.9, 0.01, weight_decay=0.3), 0.5),
        (nn.AdamW(0.02, weight_decay=0.3), None),
    ],
    ids=str,
)
def test_twenty_steps_follow_the_textbook(optimizer, clip, device):
    model = nn.mlp([4, 3], device=device)
    expected = textbook(flat(model).reshape(5, 3).astype(np.float64), optimizer, 20, clip)
    nn.Trainer(model, "mse", optimizer, clip_norm=clip).fit(X, Y, epochs=20)
    np.testing.assert_allclose(flat(model), expected.ravel(), atol=1e-5)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (nn.CosineDecay(1.0, 3, warmup=2, final=0.2), [0.5, 1, 1, 0.8, 0.4, 0.2, 0.2]),
        (nn.StepDecay(1.0, 2, factor=0.5, warmup=1), [1, 1, 1, 0.5, 0.5, 0.25, 0.25]),
    ],
    ids=["cosine", "step"],
)
def test_a_schedule_gives_each_step_its_rate_across_runs(schedule, rates, device):
    # Far from the target, the Huber loss has slope 1, so a step moves the weight by its rate.
    model = nn.Sequential(nn.Linear(1, 1, bias=False), device=device)
    trainer = nn.Trainer(model, "huber", nn.SGD(schedule), normalize=False)
    trainer.fit([[1]], [20], epochs=3).fit([[1]], [20], epochs=5)
    np.testing.assert_allclose(-np.diff(trainer.loss_history_), rates, atol=1e-4)


def test_a_frozen_layer_keeps_its_bits_and_passes_gradients_on(device):
    model = small(device)
    before = model.get_weights()
    nn.Trainer(model, "mse", nn.AdamW(weight_decay=0.5), frozen=["linear_2"]).fit(X, Y, epochs=3)
    kept = [name for name, data in model.get_weights().items() if (data == before[name]).all()]
    assert kept == ["linear_2.weight", "linear_2.bias"]
