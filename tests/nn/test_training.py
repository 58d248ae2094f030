"""Batches, data sets, validation and slices."""

import io
import sys

import numpy as np
import pytest
from nn.kit import X, Y, finish, flat, normal, small

import kpcore
from kpcore import nn
from kpcore.errors import InputError
from kpcore.runtime import backends


@pytest.fixture
def plans(monkeypatch):
    """Every plan that gets loaded."""
    loaded = []
    for name in ("NumpyExecutor", "VulkanExecutor"):
        real = getattr(backends, name)
        monkeypatch.setattr(
            backends, name, lambda plan, *rest, real=real: loaded.append(plan) or real(plan, *rest)
        )
    return loaded


def counter(rows, device):
    """A trainer that adds 1 / (its batch's size) to weight i each time that it meets row i."""
    model = nn.Sequential(nn.Linear(rows, 1, bias=False), device=device)
    model.set_weights({"linear_1.weight": np.zeros((rows, 1))})
    return nn.Trainer(model, "huber", nn.SGD(1.0), batch_size=4), np.eye(rows), np.full(rows, 1e4)


def test_an_epoch_meets_each_row_once_in_a_new_order_and_a_short_batch_is_a_mean(device):
    trainer, x, y = counter(23, device)
    after = [np.zeros(23), *(flat(trainer.fit(x, y).model) for _ in range(2))]
    first, second = np.diff(after, axis=0)
    for steps in (first, second):
        np.testing.assert_allclose(np.sort(steps), [1 / 4] * 20 + [1 / 3] * 3, 1e-5)
    assert not np.allclose(first, second)


@pytest.mark.parametrize("ring", [False, True])
def test_samples_join_a_run_without_a_new_plan(ring, device, plans):
    trainer, x, y = counter(20, device)
    data = nn.Dataset(8 if ring else 20, ring)
    data.add(x[:5], y[:5])
    fit = trainer.begin_fit(data, epochs=10**6, budget_ms=0.5)

    def rows_in_use():
        marks = []
        for _ in range(2):
            goal = fit.iteration + 3
            while fit.iteration < goal:
                fit.advance()
            marks.append(flat(trainer.model))
        return np.flatnonzero(marks[1] != marks[0]).tolist()

    assert rows_in_use() == list(range(5))
    data.add(x[5:10], y[5:10])
    assert rows_in_use() == list(range(2 if ring else 0, 10))
    data.add(x[10:], y[10:])
    assert rows_in_use() == list(range(12 if ring else 0, 20))
    assert (len(data), len(plans)) == (data.capacity, 1)
    fit.cancel()


def test_a_ring_that_turns_while_it_is_sent_leaves_no_slot_unfilled():
    data, sent, filled = nn.Dataset(10, ring=True), 0, set()
    while sent < 10:
        data.add(np.ones((7, 1)), np.ones(7))
        slot, (records, *_), sent = data._since(sent, 2)
        filled |= set(range(slot, slot + len(records)))
    assert filled == set(range(10))


def test_a_bad_sample_is_refused_and_the_run_goes_on(device):
    data, trainer = nn.Dataset(60), nn.Trainer(small(device), "cross_entropy")
    data.add(X, np.zeros(50))
    fit = trainer.begin_fit(data, epochs=2)
    with pytest.raises(InputError, match="label 3"):
        data.add(X[:1], [3])
    finish(fit)
    assert (len(data), fit.iteration) == (50, 2)
    trainer.begin_fit(data).cancel()
    data.add(X[:1], [3])  # With no run under way, nothing limits the labels.
    assert len(data) == 51


def test_data_larger_than_a_buffer_trains_alike(restrict):
    x, y = normal(4000, 4), normal(4000, 3, seed=1)

    def trained():
        return flat(nn.Trainer(small("vulkan"), "mse").fit(x, y, validation=0.5).model)

    whole = trained()
    restrict(buffer_bytes=48 << 10)
    np.testing.assert_allclose(trained(), whole, atol=1e-6)


def test_a_batch_size_that_changes_each_call_meets_few_plans(plans):
    model, x = small("vulkan"), normal(200, 4)
    expected = small("cpu").predict(x)
    for rows in np.random.default_rng(0).integers(1, 200, 60):
        np.testing.assert_allclose(model.predict(x[:rows]), expected[:rows], atol=1e-5)
    assert 1 <= len(plans) <= 5


@pytest.mark.parametrize("shape", [(4,), (2, 1, 2)])
def test_normalisation_is_stored_in_the_model(shape, device, tmp_path):
    x = X.reshape(-1, *shape)
    axes = (0, 2, 3) if len(shape) == 3 else 0
    standard = (x - x.mean(axes, keepdims=True)) / x.std(axes, keepdims=True)

    def trained(rows, normalize):
        model = nn.Sequential(nn.Flatten(), nn.Linear(4, 3), input_shape=shape, device=device)
        trainer = nn.Trainer(model, "mse", nn.SGD(0.1), normalize=normalize)
        return trainer.fit(rows, Y, 5).fit(rows[:9], Y[:9]).model

    trained(300 * x + 5000, True).save(tmp_path / "model")
    found = kpcore.load(tmp_path / "model", device).predict(300 * x + 5000)
    np.testing.assert_allclose(found, trained(standard, False).predict(standard), atol=1e-4)


def test_a_constant_feature_stays_tame_when_it_first_changes():
    x = np.hstack([X[:, :3], np.full((50, 1), 0.1)])
    model = nn.Trainer(nn.mlp([4, 3]), "mse", normalize=True).fit(x, Y).model
    assert abs(model.predict([[0, 0, 0, 1.1]])).max() < 2


def test_validation_rows_are_held_out_and_measured_without_dropout(device):
    trainer, x, y = counter(20, device)
    assert (flat(trainer.fit(x, y, 3, validation=0.25).model) == 0).sum() == 5
    trainer = nn.Trainer(small(device, nn.Dropout()), "mse", batch_size=16)
    trainer.fit(X[:9], Y[:9]).fit(X[:9], Y[:9], validation=(X[9:], Y[9:]))
    expected = ((trainer.model.predict(X[9:]) - Y[9:]) ** 2).mean()
    np.testing.assert_allclose(trainer.validation_history_, [np.nan, expected], 1e-5)


def test_early_stopping_goes_back_to_the_best_weights(device):
    trainer, x, _ = counter(1, device)
    trainer.fit(x, [100], 50, validation=(x, [6.2]), patience=3)
    assert (len(trainer.loss_history_), trainer.validation_history_.argmin()) == (9, 5)
    assert flat(trainer.model) == pytest.approx([6])


def test_every_epoch_of_a_long_run_has_its_loss(device):
    trainer, x, y = counter(1, device)
    np.testing.assert_array_equal(trainer.fit(x, y, 600).loss_history_, 9999.5 - np.arange(600))


def test_slices_end_where_one_call_does(device):
    whole, sliced = (nn.Trainer(small(device, nn.Dropout()), "mse", batch_size=16) for _ in "ab")
    whole.fit(X, Y, 3, validation=0.2)
    finish(sliced.begin_fit(X, Y, 3, validation=0.2, budget_ms=0.01))
    assert np.array_equal(flat(whole.model), flat(sliced.model))
    assert np.array_equal(whole.validation_history_, sliced.validation_history_)


def test_only_the_latest_run_changes_the_model():
    trainer = nn.Trainer(small("cpu"), "mse")
    old = trainer.begin_fit(X, Y, 5)
    after = flat(trainer.fit(X, Y).model)
    finish(old)
    assert np.array_equal(flat(trainer.model), after)
    overtaken = trainer.begin_fit(X, Y)
    trainer.model.set_weights({"linear_2.bias": [1, 2, 3]})
    finish(overtaken)
    assert flat(trainer.model)[-3:].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("terminal", "asked", "shown"),
    [(True, None, True), (False, None, False), (True, False, False), (False, True, True)],
)
def test_the_bar_shows_in_a_terminal_or_when_asked(terminal, asked, shown, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    nn.Trainer(small("cpu"), "mse").fit(X, Y, 3, progress=asked)
    text = stream.getvalue()
    assert ("#] epoch 3/3, loss " in text and text.endswith("on cpu\n")) if shown else not text
