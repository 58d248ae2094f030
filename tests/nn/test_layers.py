"""Each layer and loss against float64 numpy written apart from the operator table."""

import numpy as np
import pytest
from nn.kit import LABELS, X, Y, assert_gradient, flat, gradient, normal, small
from numpy.lib.stride_tricks import sliding_window_view

from kpcore import nn


def windows(x, size, stride, padding=(0, 0)):
    padded = np.pad(x, [(0, 0), (0, 0), *((n, n) for n in padding)])
    return sliding_window_view(padded, size, (2, 3))[:, :, :: stride[0], :: stride[1]]


def convolved(x, w, stride, padding):
    return np.einsum("bcyxij,ocij->boyx", windows(x, w.shape[2:], stride, padding), w)


def standardized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gru(x, w, b, u, c):
    states = [np.zeros((len(x), len(u)))]
    for step in x.swapaxes(0, 1):
        given, fed = np.split(step @ w + b, 3, 1), np.split(states[-1] @ u + c, 3, 1)
        r, z = sigmoid(given[0] + fed[0]), sigmoid(given[1] + fed[1])
        states.append((1 - z) * np.tanh(given[2] + r * fed[2]) + z * states[-1])
    return np.stack(states[1:], 1)


def last_of_lstm(x, w, b, u):
    h = c = np.zeros((len(x), len(u)))
    for step in x.swapaxes(0, 1):
        i, f, g, o = np.split(step @ w + b + h @ u, 4, 1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
    return h


def convolved_in_time(x, w, b):
    taps = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (0, 0)]), w.shape[2], 1)[:, ::2]
    return np.einsum("btck,ock->bto", taps, w) + b


IMAGE, SEQUENCE = (2, 7, 6), (6, 3)
LAYERS = {
    "relu": (nn.ReLU(), (5,), lambda x: np.maximum(x, 0)),
    "leaky_relu": (nn.LeakyReLU(0.2), (5,), lambda x: np.where(x > 0, x, 0.2 * x)),
    "tanh": (nn.Tanh(), (5,), np.tanh),
    "sigmoid": (nn.Sigmoid(), (5,), sigmoid),
    "silu": (nn.SiLU(), (5,), lambda x: x / (1 + np.exp(-x))),
    "gelu": (nn.GELU(), (5,), gelu),
    "softplus": (nn.Softplus(), (5,), lambda x: np.log1p(np.exp(x))),
    "softmax": (nn.Softmax(), (3, 5), softmax),
    "flatten": (nn.Flatten(), IMAGE, lambda x: x.reshape(len(x), -1)),
    "linear": (nn.Linear(5, 3, bias=False), (2, 5), lambda x, w: x @ w),
    "layer_norm": (nn.LayerNorm(5), (3, 5), lambda x, w, b: standardized(x) * w + b),
    "conv": (
        nn.Conv2d(2, 3, 3, padding=1),
        IMAGE,
        lambda x, w, b: convolved(x, w, (1, 1), (1, 1)) + b[:, None, None],
    ),
    "strided_conv": (
        nn.Conv2d(2, 3, (3, 2), (2, 3), (0, 1), bias=False),
        IMAGE,
        lambda x, w: convolved(x, w, (2, 3), (0, 1)),
    ),
    "max_pool": (nn.MaxPool2d(), IMAGE, lambda x: windows(x, (2, 2), (2, 2)).max((4, 5))),
    "avg_pool": (nn.AvgPool2d((3, 2)), IMAGE, lambda x: windows(x, (3, 2), (3, 2)).mean((4, 5))),
    "overlapping_pool": (
        nn.MaxPool2d(3, 2),
        IMAGE,
        lambda x: windows(x, (3, 3), (2, 2)).max((4, 5)),
    ),
    "gapped_pool": (
        nn.AvgPool2d(2, (3, 1)),
        IMAGE,
        lambda x: windows(x, (2, 2), (3, 1)).mean((4, 5)),
    ),
    "upsample": (nn.Upsample((2, 3)), IMAGE, lambda x: x.repeat(2, 2).repeat(3, 3)),
    "gru": (nn.GRU(3, 4, return_sequences=True), SEQUENCE, gru),
    "lstm": (nn.LSTM(3, 4), SEQUENCE, last_of_lstm),
    "conv1d": (nn.Conv1d(3, 4, 3, stride=2, padding=1), SEQUENCE, convolved_in_time),
}


def check(model, x, forward, device):
    """`forward` takes the weights in order. Both the output and the gradient must match it."""
    weights = model.get_weights()
    expected = forward(*(data.astype(np.float64) for data in weights.values()))
    np.testing.assert_allclose(model.predict(x), expected, 1e-4, 1e-5)
    assert model.device_.startswith(device)
    assert model.output_shape == expected.shape[1:]
    y = normal(*expected.shape, seed=2)
    _, slopes = gradient(model, "mse", x, y)
    assert_gradient(slopes, weights, lambda own: ((forward(*own.values()) - y) ** 2).mean())


def shares_its_kernels(name):
    return LAYERS[name][1] in ((5,), SEQUENCE) or name in ("conv", "gapped_pool")


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.slow(when=lambda name, device: device == "vulkan" and shares_its_kernels(name))
def test_a_layer_computes_and_passes_gradients(name, device):
    layer, shape, reference = LAYERS[name]
    # The layer in front makes the gradient flow through the one under test.
    model = nn.Sequential(nn.Linear(shape[-1], shape[-1]), layer, input_shape=shape, device=device)
    x = 2 * normal(3, *shape)
    check(model, x, lambda w, b, *own: reference(x @ w + b, *own), device)


def test_an_embedding_sums_the_gradients_of_repeated_indices(device):
    model = nn.Sequential(nn.Embedding(6, 3), input_shape=2, device=device)
    x = np.array([[0, 5], [5, 5], [2, 0]])
    check(model, x, lambda table: table[x], device)


def test_a_model_branches_joins_and_shares_a_layer(device):
    stem, shared, head = nn.Linear(4, 5), nn.Linear(5, 5), nn.Linear(9, 2)

    def forward(x):
        hidden = stem(x)
        hidden = hidden + shared(nn.Tanh()(shared(hidden)))
        return head(nn.concatenate(hidden * hidden, 0.5 - x))

    def reference(w1, b1, w2, b2, w3, b3):
        hidden = X @ w1 + b1
        hidden = hidden + np.tanh(hidden @ w2 + b2) @ w2 + b2
        return np.hstack([hidden * hidden, 0.5 - X]) @ w3 + b3

    check(nn.Model(forward, 4, device=device), X, reference, device)


def test_fourier_features_are_sines_and_cosines_of_the_scale_asked_for(device):
    model = nn.Sequential(nn.FourierFeatures(1, 400, scale=3), device=device)
    sines, cosines = np.split(model.predict([[0], [0.005], [0.01]]), 2, axis=1)
    angles = np.arctan2(sines, cosines)
    np.testing.assert_allclose(sines**2 + cosines**2, 1, atol=1e-5)
    np.testing.assert_allclose(angles, np.outer([0, 1, 2], angles[1]), atol=1e-5)
    assert angles[1].std() / (2 * np.pi * 0.005) == pytest.approx(3, rel=0.1)


def test_dropout_acts_only_in_training_with_a_new_mask_each_step(device):
    model = nn.Sequential(nn.Linear(1, 2000, bias=False), nn.Dropout(0.25), device=device)
    ones = {"linear_1.weight": np.ones((1, 2000))}
    trainer, masks = nn.Trainer(model, "mse", nn.SGD(1.0)), []
    for _ in range(2):
        model.set_weights(ones)
        np.testing.assert_array_equal(model.predict([[1]]), 1)
        trainer.fit([[1]], np.zeros((1, 2000)), validation=([[0]], np.ones((1, 2000))))
        masks.append(flat(model) != 1)
        assert masks[-1].mean() == pytest.approx(0.75, abs=0.03)
        assert trainer.loss_history_[-1] == pytest.approx(masks[-1].mean() / 0.75**2, rel=1e-4)
    assert (masks[0] & masks[1]).mean() == pytest.approx(0.75**2, abs=0.04)


def huber(error):
    return np.where(abs(error) < 1, error**2 / 2, abs(error) - 0.5)


def bce(chances, y):
    return -(y * np.log(chances) + (1 - y) * np.log(1 - chances))


LOSSES = {
    "mse": (Y, lambda out, y: (out - y) ** 2),
    "huber": (Y, lambda out, y: huber(out - y)),
    "bce": (np.clip(Y, 0, 1), lambda out, y: bce(1 / (1 + np.exp(-out)), y)),
    "cross_entropy": (LABELS, lambda out, y: -np.log(softmax(out)[np.arange(len(y)), y])),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_loss_and_its_gradient(loss, device):
    model, (y, reference) = small(device), LOSSES[loss]

    def objective(weights):
        w1, b1, w2, b2 = weights.values()
        return reference(np.tanh(X @ w1 + b1) @ w2 + b2, y).mean()

    value, slopes = gradient(model, loss, X, y)
    assert value == pytest.approx(objective(model.get_weights()), rel=1e-5)
    assert_gradient(slopes, model.get_weights(), objective)


@pytest.mark.parametrize(("loss", "y"), [("bce", [[0, 1]]), ("cross_entropy", [1])])
def test_huge_logits_give_a_finite_loss(loss, y, device):
    model = nn.mlp([1, 2], device=device)
    model.set_weights({"linear_1.weight": [[500, -500]], "linear_1.bias": [0, 0]})
    value, slopes = gradient(model, loss, [[1]], y)
    share = 0.5 if loss == "bce" else 1
    assert value == pytest.approx(1000 * share)
    np.testing.assert_allclose(slopes["linear_1.bias"], [share, -share], 1e-5)
