"""Mistakes get a clear error, and cost nothing."""

import numpy as np
import pytest
from nn.kit import LABELS, X, Y, flat, small
from support import fail_vulkan

from kpcore import nn
from kpcore.errors import DeviceLostError, DivergenceError, InputError, OutOfMemoryError


def fit(loss="mse", x=X, y=Y, **options):
    return nn.Trainer(small("cpu"), loss).fit(x, y, **options)


def filled(capacity):
    data = nn.Dataset(capacity)
    data.add(X, Y)
    return data


def embedding():
    return nn.Sequential(nn.Embedding(5, 2), input_shape=1)


MISTAKES = [
    (
        lambda: nn.Sequential(nn.Linear(4, 8), nn.Linear(7, 2)),
        r"linear_2.*\(batch, 8\).*\(batch, 7\)",
    ),
    (
        lambda: nn.Sequential(nn.Conv2d(3, 4, 3), input_shape=(1, 8, 8)),
        r"conv2d_1.*\(batch, 1, 8, 8\).*\(batch, 3, height, width\)",
    ),
    (
        lambda: nn.Sequential(nn.Conv2d(1, 4, 5), input_shape=(1, 3, 3)),
        r"conv2d_1.*\(batch, 1, 3, 3\).*\(4, 1, 5, 5\)",
    ),
    (lambda: nn.Sequential(nn.MaxPool2d(4), input_shape=(1, 3, 3)), r"maxpool2d_1.*at least 4"),
    (lambda: nn.Model(lambda x: x + nn.Linear(4, 3)(x), 4), r"\(batch, 4\) and \(batch, 3\)"),
    (lambda: nn.Model(lambda x: x.sum(0), 4), "first axis"),
    (lambda: nn.Model(lambda x: x.reshape(x.shape[0], 2, 2), 4), "-1"),
    (lambda: nn.Model(lambda x: None, 4), "returned None"),
    (lambda: nn.Sequential([nn.ReLU()]), "each layer as an argument"),
    (lambda: nn.Sequential(nn.Linear(1, 1), nn.ReLU), "each layer as an argument"),
    (lambda: nn.Sequential(nn.ReLU()), "input_shape"),
    (lambda: nn.ReLU()(X), "outside a model"),
    (lambda: nn.mlp([4]), "at least"),
    (lambda: nn.mlp([4, 0]), "sizes is 0"),
    (lambda: nn.mlp([4, 2], "swish"), "'silu'"),
    (lambda: nn.mlp([4, 2], device="gpu"), '"vulkan"'),
    (lambda: setattr(nn.mlp([4, 2]), "labels", "ab"), "list of strings"),
    (lambda: nn.Dropout(1), "rate is 1"),
    (lambda: nn.Adam(-1), "learning_rate is -1"),
    (lambda: nn.Adam(10**400), "learning_rate is 1000"),
    (lambda: nn.SGD(momentum=1), "momentum is 1"),
    (lambda: small("cpu").predict(X[:, :3]), r"\(50, 3\).*linear_1.*\(batch, 4\)"),
    (lambda: small("cpu").predict(X[0]), "batch axis"),
    (lambda: small("cpu").predict([[0, 1, np.nan, 3]]), r"NaN at \[0, 2\]"),
    (lambda: small("cpu").set_weights({"linear_1.bias": [1]}), r"\(8,\).*\(1,\)"),
    (lambda: embedding().predict([[1], [5]]), "Row 1 has index 5"),
    (lambda: nn.Trainer(embedding(), "mse").fit([[0.5]], [[[0, 0]]]), "index 0.5"),
    (lambda: nn.Trainer(embedding(), "mse", normalize=True).fit([[0]], [[[0, 0]]]), "normalize"),
    (lambda: nn.Trainer(small("cpu"), "mse", nn.Adam), "optimizer is"),
    (lambda: nn.Trainer(small("cpu"), "mse", frozen=["linear_3"]), "'linear_2'"),
    (lambda: nn.Trainer(nn.mlp([4, 3]), "mse", frozen=["linear_1"]), "nothing to train"),
    (lambda: nn.Trainer(nn.mlp([4, 1]), "cross_entropy"), '"bce"'),
    (lambda: fit("l1"), "'huber'"),
    (lambda: fit(y=Y[:, :2]), r"\(50, 2\).*linear_2.*\(batch, 3\)"),
    (lambda: fit(y=Y[:9]), "50 rows but 9 targets"),
    (lambda: fit(y=None), "targets are None"),
    (lambda: fit(x=X[:0], y=Y[:0]), "one or more"),
    (lambda: fit("cross_entropy", y=LABELS + 1), "label 3.*0 to 2"),
    (lambda: fit("cross_entropy", y=LABELS - 1), "label -1"),
    (lambda: fit("cross_entropy", y=LABELS / 2), "label 0.5"),
    (lambda: fit("cross_entropy", y=np.eye(3)[LABELS]), "one label for each row"),
    (lambda: fit("cross_entropy", y=LABELS, validation=(X, LABELS + 1)), "label 3"),
    (lambda: fit("bce"), "0 to 1"),
    (lambda: fit(epochs=0), "epochs is 0"),
    (lambda: fit(patience=3), "validation=0.2"),
    (lambda: fit(validation=0.999), "leaves none"),
    (lambda: fit(x=nn.Dataset(5), y=None), "empty"),
    (lambda: fit(x=filled(50), y=None, validation=0.2), "cannot be split"),
    (lambda: filled(50).add(X[:1], Y[:1]), "ring=True"),
    (lambda: filled(60).add(X[:1, :3], Y[:1]), r"\(3,\).*\(4,\)"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[text for _, text in MISTAKES])
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_a_nan_stops_training_and_takes_it_back(device):
    model = nn.Sequential(nn.Linear(1, 1, bias=False), device=device)
    model.set_weights({"linear_1.weight": [[1]]})
    # Each step multiplies the weight by -1e4, so the sixth loss is 1e40.
    trainer = nn.Trainer(model, "mse", nn.SGD(5000.5))
    with pytest.raises(DivergenceError, match="NaN or infinite after 5 steps"):
        trainer.fit([[1]], [0], epochs=50)
    assert flat(model) == [1]
    assert np.isfinite(trainer.loss_history_).all()
    nn.Trainer(model, "mse", nn.SGD(0.5)).fit([[1]], [0], epochs=3)
    assert abs(flat(model)) < 1


def test_a_last_step_that_overflows_is_taken_back(device):
    model = nn.mlp([1, 1], device=device)
    before = flat(model)
    with pytest.raises(DivergenceError, match="overflowed"):
        nn.Trainer(model, "mse", nn.SGD(1e38), normalize=False).fit([[1]], [100])
    assert np.array_equal(flat(model), before)


def test_a_device_out_of_memory_still_works(monkeypatch, restrict):
    expected = flat(nn.Trainer(small("vulkan"), "mse").fit(X, Y).model)
    trainer, roomy = nn.Trainer(small("vulkan"), "mse"), nn.Dataset(4 << 20)
    roomy.add(X, Y)
    with monkeypatch.context() as faulty:
        fail_vulkan(faulty, "vkAllocateMemory", "VK_ERROR_OUT_OF_DEVICE_MEMORY")
        with pytest.raises(OutOfMemoryError):
            trainer.fit(roomy)
    restrict(buffer_bytes=1 << 20)
    with pytest.raises(OutOfMemoryError, match="smaller batches"):
        nn.Trainer(nn.mlp([4, 900, 900, 3], device="vulkan"), "mse").fit(X, Y)
    assert np.array_equal(flat(trainer.fit(X, Y).model), expected)


def test_a_data_set_beyond_all_memory_is_refused():
    data = nn.Dataset(2**31 - 1)
    with pytest.raises(OutOfMemoryError, match="capacity"):
        data.add(np.zeros((1, 1 << 20)), [0])
    assert len(data) == 0


def test_a_lost_device_keeps_the_model_and_the_next_run_works(monkeypatch):
    trainer = nn.Trainer(small("vulkan"), "mse").fit(X, Y)
    before = trainer.model.predict(X)
    with monkeypatch.context() as faulty:
        fail_vulkan(faulty, "vkQueueSubmit", "VK_ERROR_DEVICE_LOST", after=3)
        with pytest.raises(DeviceLostError):
            trainer.fit(X, Y, 50)
    assert np.array_equal(trainer.model.predict(X), before)
    assert len(trainer.fit(X, Y).loss_history_) == 2
