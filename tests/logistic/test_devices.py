import gc
from dataclasses import replace

import numpy as np
import pytest
from logistic_reference import blobs
from support import NO_DRIVER, fail_vulkan, run_python

from kpcore import LogisticRegression
from kpcore.errors import DeviceError, DeviceLostError, InputError, OutOfMemoryError
from kpcore.runtime import backends

X, Y = blobs()
LARGE = blobs(20_000)


@pytest.fixture
def present(monkeypatch):
    """Call it to have the real device pass for one of each kind given."""
    real = backends.choose("vulkan", 0).adapter
    monkeypatch.setattr(backends, "_opened", {})

    def apply(*kinds):
        monkeypatch.setattr(
            backends, "adapters", lambda: [replace(real, kind=kind) for kind in kinds]
        )

    yield apply
    for pipelines in backends._opened.values():
        pipelines.device.close()


def test_auto_never_picks_software_vulkan(present):
    present("software")
    model = LogisticRegression().fit(*LARGE)
    assert model.device_ == "cpu"
    assert "software Vulkan" in model.device_reason_


def test_auto_picks_the_best_gpu_only_for_work_that_outweighs_a_submission(present):
    present("software", "integrated", "discrete")
    assert LogisticRegression().fit(X, Y).device_ == "cpu"
    assert LogisticRegression(iterations=1).fit(*LARGE).device_ == "cpu"
    assert LogisticRegression().fit(*LARGE).device_ == "vulkan:2"
    assert backends.choose("vulkan", 0).id == "vulkan:2"
    assert backends.choose("vulkan:0", 0).id == "vulkan:0"


def test_only_auto_falls_back_from_a_full_gpu_and_it_says_so(present, monkeypatch):
    present("discrete")
    fail_vulkan(monkeypatch, "vkAllocateMemory", "VK_ERROR_OUT_OF_DEVICE_MEMORY")
    model = LogisticRegression().fit(*LARGE)
    assert model.device_ == "cpu"
    assert "VK_ERROR_OUT_OF_DEVICE_MEMORY" in model.device_reason_
    with pytest.raises(OutOfMemoryError):
        LogisticRegression(device="vulkan").fit(X, Y)


def test_a_device_that_is_not_there_is_refused():
    with pytest.raises(DeviceError, match=r'no device "vulkan:99".*vulkan:0'):
        LogisticRegression(device="vulkan:99").fit(X, Y)


@pytest.mark.parametrize("device", ["gpu", 0, {}, np.array([1, 2])])
def test_what_names_no_device_is_refused(device):
    with pytest.raises(InputError, match='use "auto"'):
        backends.choose(device, 0)


def test_a_lost_device_keeps_the_model_and_the_next_call_works(monkeypatch):
    model = LogisticRegression(device="vulkan").fit(X, Y)
    before = model.predict_proba(X)
    with monkeypatch.context() as faulty:
        fail_vulkan(faulty, "vkQueueSubmit", "VK_ERROR_DEVICE_LOST", after=12)
        with pytest.raises(DeviceLostError, match="reset"):
            model.fit(X, 2 - Y)
    assert np.array_equal(model.predict_proba(X), before)
    assert np.array_equal(model.fit(X, Y).predict_proba(X), before)


@pytest.mark.parametrize(
    ("prelude", "environment", "cause"),
    [
        ("", NO_DRIVER, "graphics driver"),
        ("import sys; sys.modules['vulkan'] = None", {}, "Vulkan loader"),
    ],
    ids=["no driver", "no loader"],
)
def test_without_vulkan_auto_uses_numpy_and_vulkan_is_refused(prelude, environment, cause):
    script = f"""{prelude}
import numpy as np, kpcore
x, y = np.arange(50_000)[:, None], np.arange(50_000) > 9999
print([device.id for device in kpcore.devices()], kpcore.LogisticRegression().fit(x, y).device_)
try:
    kpcore.LogisticRegression(device="vulkan").fit(x, y)
except kpcore.KomputeError as error:
    print(error)
"""
    first, second = run_python("-c", script, **environment).stdout.splitlines()
    assert first == "['cpu'] cpu"
    assert cause in second


def test_a_process_exits_cleanly_in_the_middle_of_training():
    script = """
import kpcore
model = kpcore.LogisticRegression("gd", iterations=10**9, device="vulkan")
fit = model.begin_fit([[0], [1]], [0, 1])
while fit.iteration < 3:
    fit.advance()
print(model.predict([[0], [1]]))
"""
    done = run_python("-c", script)
    assert (done.returncode, done.stdout, done.stderr) == (0, "[0 1]\n", "")


def test_training_again_and_again_leaves_nothing_on_the_device():
    def state():
        model = LogisticRegression(iterations=3, device="vulkan").fit(X, Y)
        model.predict(X)
        model.begin_fit(X, Y, budget_ms=1e3).advance()
        model.begin_fit(X, Y)
        backends.collect()
        device = backends._opened[model.device_].device
        return device.object_count, device.allocator.used_bytes

    gc.collect()
    states = [state() for _ in range(30)]
    assert set(states[2:]) == {states[1]}
