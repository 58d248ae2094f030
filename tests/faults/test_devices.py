"""The device is lost, or out of memory, at each place that calls Vulkan in turn."""

import gc

import numpy as np
import pytest
from faults import work
from faults.driver import FULL, LOST, TELLING, Driver, places
from faults.test_threads import together
from nn.kit import X, Y, finish, flat
from support import run_python

from kpcore import nn
from kpcore.errors import DeviceError, DeviceLostError, OutOfMemoryError
from kpcore.runtime import backends, trials

FIRST_CALLS = """
import itertools, sys, pytest
sys.path.insert(0, "tests")
import kpcore
from faults.driver import FULL, Driver
from kpcore.errors import DeviceError
from kpcore.vk import adapter, instance

driver = Driver(pytest.MonkeyPatch())
for place in itertools.count():
    driver.fail(FULL, place, lasting=True)
    try:
        kpcore.nn.mlp([4, 3], device="vulkan")
        break
    except DeviceError as error:
        assert FULL in str(error) and len(kpcore.devices()) == 1
        print(driver.calls[place])
    driver.mend()
    assert len(kpcore.devices()) > 1
    adapter.adapters.cache_clear(), instance._create_instance.cache_clear()
"""


SLOW_JOBS = [pytest.param(job, marks=pytest.mark.slow) for job in work.VARIANTS]


@pytest.fixture(params=[*work.JOBS, *SLOW_JOBS])
def job(request):
    return request.param


@pytest.fixture
def driver(monkeypatch):
    """With it, "auto" takes the GPU for any work."""
    gpu = backends.choose("vulkan", 0)
    monkeypatch.setattr(backends, "_TOO_SMALL", gpu)
    monkeypatch.setattr(backends, "_best_gpu", lambda: gpu)
    monkeypatch.setattr(trials, "CLEAR_SECONDS", 0)
    gc.collect()
    gc.freeze()  # Collections then look only at what the test makes.
    driver = Driver(monkeypatch)
    yield driver
    driver.revive()
    gc.unfreeze()


@pytest.fixture
def own_devices(monkeypatch, driver, validation_messages):
    """Closing them makes the validation layer report any leak."""
    monkeypatch.setattr(backends, "_opened", {})
    monkeypatch.setattr(backends, "_lost", [])
    yield
    gc.collect()
    backends.collect()
    for pipelines in backends._opened.values():
        pipelines.device.close()
    assert driver.created == driver.destroyed


def holdings():
    gc.collect()
    devices = [pipelines.device for pipelines in backends._opened.values()]
    for device in devices:
        device.wait_idle()
        device.collect()
    return [(device.object_count, device.allocator.used_bytes) for device in devices]


def assert_alike(found, expected):
    np.testing.assert_allclose(found, expected, 2e-3, 2e-4)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("result", [FULL, LOST], ids=["out of memory", "lost"])
def test_a_fault_at_any_call_is_clear_leaks_nothing_and_can_be_recovered_from(
    job, result, driver, full
):
    expected = job("cpu")()
    assert_alike(job("vulkan")(), expected)
    before = holdings()
    driver.mend()
    job("vulkan")()
    most = {work.network_fit: None, work.ppo_update: 2}.get(job, 4)
    walk, raised = places(driver.calls, TELLING if result == LOST else None, full, most), 0
    kind = DeviceLostError if result == LOST else OutOfMemoryError
    ways = [("vulkan", True), ("auto", True), *[("vulkan", False)] * (result == FULL)]
    for place in walk:
        for device, lasting in ways:
            run, opened = job(device), dict(backends._opened)
            driver.fail(result, place, lasting)
            try:
                found = run()
            except kind as error:
                assert device == "vulkan"
                assert result in str(error)  # noqa: PT017
                found, raised = None, raised + 1
            assert driver.struck
            driver.mend()
            backends._opened.update(opened)
            backends._lost.clear()
            driver.revive()
            assert_alike(run() if found is None else found, expected)
            del run
            assert holdings() == before, (place, device)
    assert raised >= len(walk) / 4


@pytest.mark.slow(when=lambda job: job not in (work.logistic_fit, work.network_predict))
def test_work_goes_on_with_a_new_device_and_the_lost_one_is_closed(job, driver, own_devices):
    run, bystander = job("vulkan"), work.logistic_predict("vulkan")
    expected = bystander()
    driver.lose_devices()
    with pytest.raises(DeviceLostError, match="reset the GPU"):
        run()
    assert_alike(run(), job("cpu")())
    assert np.array_equal(bystander(), expected)
    assert driver.created == 2


def test_a_reset_under_several_threads_harms_none_of_them(driver, own_devices):
    runs = [job("auto") for job in [work.network_predict, work.logistic_fit] * 2]
    expected = [run() for run in runs]
    driver.lose_devices()
    for found, before in zip(together(*runs), expected, strict=True):
        assert_alike(found, before)


def test_finding_the_devices_can_fail_at_any_call_and_is_tried_again():
    done = run_python("-c", FIRST_CALLS, KPCORE_VALIDATE="0")
    assert done.returncode == 0, done.stderr
    assert {"vkCreateInstance", "vkEnumeratePhysicalDevices"} < set(done.stdout.split())


def test_opening_and_compiling_can_fail_at_any_call(driver, own_devices, full):
    def close():
        gc.collect()
        while backends._opened:
            backends._opened.popitem()[1].device.close()

    expected = work.network_predict("vulkan")()
    opening = driver.calls[: driver.calls.index("vkAllocateDescriptorSets")]
    for place in places(opening, None, full):
        close()
        run = work.network_predict("vulkan")
        driver.fail(FULL, place, lasting=True)
        with pytest.raises(DeviceError, match=FULL):
            run()
    driver.mend()
    assert np.array_equal(run(), expected)


def test_auto_trains_on_through_two_resets_from_the_last_weights_read_back(driver, own_devices):
    def begin(device):
        trainer = nn.Trainer(nn.mlp([4, 3], device=device), "mse", nn.Adam(0.05), 16)
        return trainer, trainer.begin_fit(X, Y, 6, validation=0.2, patience=9, budget_ms=1e-3)

    (whole, unbroken), (trainer, fit) = begin("cpu"), begin("auto")
    finish(unbroken)
    seen = []
    while not fit.done:
        fit.advance()
        if (fit.iteration, fit.device[:3]) not in seen[-1:]:
            seen.append((fit.iteration, fit.device[:3]))
            if seen[-1] in [(2, "vul"), (4, "vul")]:
                driver.lose_devices()
    assert seen == [*((n, "vul") for n in range(5)), *((n, "cpu") for n in (4, 5, 6))]
    assert driver.created == 2
    assert LOST in trainer.model.device_reason_
    assert_alike(flat(trainer.model), flat(whole.model))
    assert_alike(trainer.validation_history_, whole.validation_history_)
