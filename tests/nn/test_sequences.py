"""Sequence layers learn what a player does next, and compute what PyTorch's do."""

import numpy as np
import pytest
from nn.kit import gradient, normal

import kpcore
from kpcore import nn
from kpcore.errors import InputError

READERS = {
    "gru": lambda width: [nn.GRU(width, 32)],
    "lstm": lambda width: [nn.LSTM(width, 32)],
    "conv1d": lambda width: [nn.Conv1d(width, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(32, 32)],
}


def rounds(count, seed):
    """Six moves of rock, paper and scissors, and the next: what beats the one before the last,
    unless the last two were the same."""
    moves = np.random.default_rng(seed).integers(3, size=(count, 6))
    return moves, np.where(moves[:, -1] == moves[:, -2], moves[:, -1], (moves[:, -2] + 1) % 3)


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.slow(when=lambda device: device == "vulkan")
def test_it_learns_a_players_next_move(kind, device, tmp_path):
    layers = nn.Embedding(3, 8), *READERS[kind](8), nn.Linear(32, 3)
    model = nn.Sequential(*layers, input_shape=6, device=device)
    nn.Trainer(model, "cross_entropy", nn.Adam(0.01)).fit(*rounds(256, 0), epochs=20)
    moves, following = rounds(200, 1)
    assert (model.predict(moves).argmax(1) == following).mean() > 0.97
    model.save(tmp_path / "player.kpmodel")
    again = kpcore.load(tmp_path / "player.kpmodel", device)
    np.testing.assert_allclose(again.predict(moves[:1]), model.predict(moves)[:1], atol=1e-4)


def test_steps_in_pixels_are_scaled_by_default():
    """A player keeps turning as sharply as in the last steps. Where does the next step go?"""
    random = np.random.default_rng(0)
    angles = random.uniform(0, 7, (600, 1)) + random.uniform(-0.5, 0.5, (600, 1)) * np.arange(6)
    steps = 900 + 300 * np.stack([np.cos(angles), np.sin(angles)], 2)
    x, y = steps[:, :-1], steps[:, -1]
    model = nn.Sequential(nn.GRU(2, 32), nn.Linear(32, 2), input_shape=(5, 2), device="cpu")
    nn.Trainer(model, "mse", nn.Adam(0.01)).fit(x[:500], y[:500], epochs=30)
    misses = np.hypot(*(model.predict(x[500:]) - y[500:]).T)
    assert misses.mean() < np.hypot(*(x[:, -1] - y).T).mean() / 3


@pytest.mark.parametrize(
    ("layers", "shape", "words"),
    [
        ([nn.GRU(8, 4)], 8, "gru_1.*batch, 8.*steps, features.*embedding"),
        ([nn.GRU(3, 4), nn.LSTM(4, 4)], (5, 3), "lstm_1.*return_sequences"),
        ([nn.LSTM(5, 4)], (5, 3), r"batch, 5, 3.*batch, steps, 5"),
        ([nn.Conv1d(3, 4, 7)], (5, 3), "at least 7 steps"),
        ([nn.GRU(3, 4)], None, "input_shape"),
        ([nn.GRU(1, 1)], (70_000, 1), "70,000 steps"),
    ],
)
def test_a_misfit_says_what_to_change(layers, shape, words):
    with pytest.raises(InputError, match=words):
        nn.Sequential(*layers, input_shape=shape)


@pytest.mark.slow
def test_outputs_and_gradients_are_pytorchs(device):
    torch = pytest.importorskip("torch")
    layers = nn.Conv1d(5, 6, 3, 2, 1), nn.GRU(6, 20, return_sequences=True), nn.LSTM(20, 9)
    model = nn.Sequential(*layers, input_shape=(17, 5), device=device)
    conv, gru = torch.nn.Conv1d(5, 6, 3, 2, 1), torch.nn.GRU(6, 20, batch_first=True)
    lstm = torch.nn.LSTM(20, 9, batch_first=True)
    lstm.bias_hh_l0.data.zero_()
    theirs = {"conv1d_1.weight": conv.weight, "conv1d_1.bias": conv.bias}
    for name, own in (("gru_1", gru), ("lstm_1", lstm)):
        theirs |= {f"{name}.weight": own.weight_ih_l0, f"{name}.bias": own.bias_ih_l0}
        theirs[f"{name}.recurrent_weight"] = own.weight_hh_l0
    theirs["gru_1.recurrent_bias"] = gru.bias_hh_l0

    def as_ours(tensor):
        return (tensor.T if tensor.ndim == 2 else tensor).detach().numpy()

    model.set_weights({name: as_ours(tensor) for name, tensor in theirs.items()})
    x, y = normal(11, 17, 5), normal(11, 9, seed=1)
    expected = lstm(gru(conv(torch.from_numpy(x).mT).mT)[0])[0][:, -1]
    torch.nn.functional.mse_loss(expected, torch.from_numpy(y)).backward()
    np.testing.assert_allclose(model.predict(x), expected.detach(), atol=1e-5)
    slopes = gradient(model, "mse", x, y)[1]
    assert slopes.keys() == theirs.keys()
    for name, tensor in theirs.items():
        np.testing.assert_allclose(slopes[name], as_ours(tensor.grad), atol=1e-6, err_msg=name)
