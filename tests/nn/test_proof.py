"""Whole networks against PyTorch, real data, and each other."""

import numpy as np
import pytest
from nn.kit import LABELS, X, flat, normal, small
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import kpcore
from kpcore import nn
from kpcore.runtime.reference.network_training import epoch_order

IMAGES, DIGITS = load_digits(return_X_y=True)
IMAGES = (IMAGES / 16).astype(np.float32)


def dense(kit):
    return [kit.Linear(64, 33), kit.LayerNorm(33), kit.Tanh(), kit.Linear(33, 10)]


def convolutional(kit):
    return [
        *(kit.Conv2d(1, 5, 3, padding=1), kit.ReLU(), kit.MaxPool2d(2)),
        *(kit.Conv2d(5, 7, 3, padding=1), kit.Tanh(), kit.AvgPool2d(2)),
        *(kit.Flatten(), kit.Linear(28, 10)),
    ]


NETWORKS = pytest.mark.parametrize(
    ("layers", "shape"), [(dense, (64,)), (convolutional, (1, 8, 8))]
)
ROWS, BATCH, EPOCHS = 150, 16, 10
"""Ten steps an epoch, the last of them short."""


def hundred_steps(layers, shape, device):
    model = nn.Sequential(*layers(nn), input_shape=shape, device=device)
    start, x = model.get_weights(), IMAGES[:ROWS].reshape(-1, *shape)
    trainer = nn.Trainer(model, "cross_entropy", nn.Adam(3e-3), BATCH)
    return start, x, trainer.fit(x, DIGITS[:ROWS], EPOCHS)


def distance(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@NETWORKS
def test_a_hundred_steps_match_pytorch(layers, shape, device):
    torch = pytest.importorskip("torch")
    start, x, trainer = hundred_steps(layers, shape, device)
    peer = torch.nn.Sequential(*layers(torch.nn))
    for own, data in zip(peer.parameters(), start.values(), strict=True):
        own.data = torch.tensor(data.T.copy() if data.ndim == 2 else data)
    optimizer, losses = torch.optim.Adam(peer.parameters(), 3e-3), np.zeros(EPOCHS)
    for epoch in range(EPOCHS):
        for rows in np.split(epoch_order(ROWS, 0, epoch), range(BATCH, ROWS, BATCH)):
            optimizer.zero_grad()
            outputs = peer(torch.tensor(x[rows]))
            loss = torch.nn.functional.cross_entropy(outputs, torch.tensor(DIGITS[rows]))
            loss.backward()
            optimizer.step()
            losses[epoch] += loss.item() * len(rows) / ROWS
    np.testing.assert_allclose(trainer.loss_history_, losses, 1e-3)
    for own, data in zip(peer.parameters(), trainer.model.get_weights().values(), strict=True):
        assert distance(data.T if data.ndim == 2 else data, own.detach().numpy()) < 1e-3


@NETWORKS
def test_vulkan_and_numpy_agree_after_a_hundred_steps(layers, shape):
    cpu, vulkan = (hundred_steps(layers, shape, device)[2] for device in ("cpu", "vulkan"))
    assert (cpu.model.device_, vulkan.model.device_[:6]) == ("cpu", "vulkan")
    np.testing.assert_allclose(vulkan.loss_history_, cpu.loss_history_, 1e-3)
    assert distance(flat(vulkan.model), flat(cpu.model)) < 1e-3


@pytest.mark.slow(when=lambda device: device == "vulkan")
def test_a_convolutional_network_reads_97_percent_of_held_out_digits(device):
    x, unseen, y, answers = train_test_split(IMAGES.reshape(-1, 1, 8, 8), DIGITS, random_state=0)
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d()),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d()),
        *(nn.Flatten(), nn.Linear(128, 10)),
        input_shape=(1, 8, 8),
        device=device,
    )
    nn.Trainer(model, "cross_entropy", nn.Adam(nn.CosineDecay(0.02, 430)), 32).fit(x, y, epochs=10)
    assert (model.predict(unseen).argmax(1) == answers).mean() >= 0.97


def test_a_dense_network_learns_the_digits_and_is_saved(tmp_path):
    model = nn.mlp([64, 128, 10], activation="relu", seed=0)
    nn.Trainer(
        model, loss="cross_entropy", optimizer=nn.Adam(1e-3), batch_size=64, device="auto"
    ).fit(IMAGES, DIGITS, epochs=30)
    assert (model.predict(IMAGES).argmax(1) == DIGITS).mean() > 0.97
    model.save(tmp_path / "digits.kpmodel")
    loaded = kpcore.load(tmp_path / "digits.kpmodel")
    np.testing.assert_array_equal(loaded.predict(IMAGES), model.predict(IMAGES))


def test_a_seed_repeats_bit_for_bit_and_another_does_not(device):
    def trained(seed):
        model = small(device, nn.Dropout(0.2))
        trainer = nn.Trainer(model, "cross_entropy", batch_size=16, seed=seed)
        return flat(trainer.fit(X, LABELS, 3, validation=0.2).model)

    assert np.array_equal(trained(1), trained(1))
    assert not np.array_equal(trained(1), trained(2))
    assert not np.array_equal(*(flat(nn.mlp([4, 3], seed=seed)) for seed in (0, 1)))


@pytest.mark.parametrize("sizes", [[1, 1], [3, 1, 2], [65, 129, 31, 7], [17, 300, 5]], ids=str)
def test_awkward_widths_and_batches_agree_with_numpy(sizes):
    x, y, found = normal(203, sizes[0]), normal(203, sizes[-1], seed=1), []
    for device in ("cpu", "vulkan"):
        model = nn.mlp(sizes, "tanh", device=device)
        found.append(nn.Trainer(model, "mse", nn.SGD(0.1), 67).fit(x, y, 2).model.predict(x))
    np.testing.assert_allclose(*found, atol=1e-5)


def test_dropout_draws_the_same_masks_on_every_device():
    def trained(device):
        trainer = nn.Trainer(small(device, nn.Dropout(0.2)), "cross_entropy", batch_size=50)
        return trainer.fit(X, LABELS, 100).loss_history_

    np.testing.assert_allclose(trained("vulkan"), trained("cpu"), 1e-3)
