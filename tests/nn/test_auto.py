"""How "auto" settles a close choice. A made-up clock says which side is faster."""

import io
from types import SimpleNamespace

import numpy as np
import pytest
from nn.kit import LABELS, X, small
from support import fail_vulkan

from kpcore import LogisticRegression, onnx
from kpcore.runtime import backends, trials


@pytest.fixture
def pace(monkeypatch):
    """Set its `cpu` and `gpu` to the seconds of a call. `timed` lists where the calls went."""
    gpu, shortest = backends.choose("vulkan", 0), trials._shortest
    pace = SimpleNamespace(cpu=1e-3, gpu=5e-4, now=0.0, timed=[])

    def clocked(trial, backend):
        def timed(where):
            trial(where)
            pace.timed.append(where.id)
            pace.now += pace.gpu if where.adapter else pace.cpu

        return shortest(timed, backend)

    monkeypatch.setattr(backends, "_best_gpu", lambda: gpu)
    monkeypatch.setattr(trials, "time", SimpleNamespace(perf_counter=lambda: pace.now))
    monkeypatch.setattr(trials, "_shortest", clocked)
    return pace


def imported(device):
    onnx.export(small("cpu"), content := io.BytesIO())
    model = onnx.load(io.BytesIO(content.getvalue()), device=device)
    return model, lambda x: model.run({model.inputs[0].name: x})[model.outputs[0].name]


def native(device):
    return (model := small(device)), model.predict


@pytest.mark.parametrize("make", [native, imported])
@pytest.mark.parametrize(("cpu", "expected"), [(4e-4, "cpu"), (6e-4, "vulkan:0")])
def test_the_faster_side_wins_and_is_not_timed_again(make, cpu, expected, pace):
    pace.cpu = cpu
    model, predict = make("auto")
    np.testing.assert_allclose(predict(X), make("cpu")[1](X), atol=1e-5)
    assert (model.device_, set(pace.timed)) == (expected, {"cpu", "vulkan:0"})
    pace.timed.clear()
    assert len(predict(X[1:])) == len(X) - 1
    assert (model.device_, pace.timed) == (expected, [])


def test_a_logistic_regression_is_timed_once_too(pace):
    model = LogisticRegression().fit(X, LABELS)
    first = model.predict_proba(X)
    assert set(pace.timed) == {"cpu", "vulkan:0"}
    pace.timed.clear()
    np.testing.assert_array_equal(model.predict_proba(X), first)
    assert not pace.timed


def test_work_shorter_than_a_submission_never_reaches_the_gpu(pace):
    pace.cpu = 40e-6
    small("auto").predict(X)
    assert set(pace.timed) == {"cpu"}


@pytest.mark.parametrize(("device", "estimate"), [("auto", 1.0), ("auto", -1.0), ("vulkan", 0.0)])
def test_a_clear_choice_is_not_timed(device, estimate, pace):
    assert trials.seconds_saved(device, estimate, print) == estimate
    assert not pace.timed


def test_a_gpu_that_fails_its_trial_leaves_the_work_to_numpy_with_the_reason(pace, monkeypatch):
    fail_vulkan(monkeypatch, "vkCreateBuffer", "VK_ERROR_OUT_OF_DEVICE_MEMORY")
    model = small("auto")
    np.testing.assert_array_equal(model.predict(X), small("cpu").predict(X))
    assert "VK_ERROR_OUT_OF_DEVICE_MEMORY" in model.device_reason_


def test_counts_share_a_verdict_only_within_a_quarter_and_within_one_plan():
    for rows in range(1, 5000):
        assert rows <= trials.bracket(rows) < 1.25 * rows + 0.01
        assert (trials.bracket(rows) - 1).bit_length() == (rows - 1).bit_length()
