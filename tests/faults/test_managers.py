"""A program of Kompute's interface meets a fault at each Vulkan call in turn."""

import gc

import pytest
from faults.driver import FULL, LOST, TELLING, Driver, places
from kompute.kit import shader

import kpcore as kp
from kpcore.errors import DeviceLostError, OutOfMemoryError

IMAGE = "layout(binding = 1, r32f) uniform image2D picture;"
ADD = shader("a[i] += imageLoad(picture, ivec2(i, 0)).x;", "float a", head=IMAGE)
pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def driver(monkeypatch):
    gc.collect()
    gc.freeze()
    kp.Manager().destroy()  # The instance is made once.
    yield Driver(monkeypatch)
    gc.unfreeze()


def program(driver, do):
    """Each call goes through `do`."""
    manager = do(kp.Manager)
    driver.managed = [manager._context.device]
    try:
        values = do(manager.tensor, [1, 2, 3])
        total = do(manager.tensor, [0, 0, 0], kp.MemoryTypes.deviceAndHost)
        picture = do(manager.image, [10, 20, 30], 3, 1, 1)
        algorithm = do(manager.algorithm, [values, picture], ADD)
        sequence = do(manager.sequence, 0, 3)
        sequence.record(kp.OpSyncDevice([values, picture])).record(kp.OpAlgoDispatch(algorithm))
        sequence.record(kp.OpCopy([values, total]))
        do(sequence.eval_async)
        do(sequence.eval_await)
        assert len(do(sequence.get_timestamps)) == 4
        assert total.data().tolist() == [11, 22, 33]
        values.data()[:] = 0
        do(sequence.eval_async)
        do(sequence.eval_await)
        assert total.data().tolist() == [10, 20, 30]
        do(sequence.eval_async)
    except DeviceLostError:
        assert not manager.is_init()
        for _ in range(2):
            with pytest.raises(DeviceLostError):
                sequence.eval()
        raise
    finally:
        do(manager.destroy)


def plainly(function, *arguments):
    return function(*arguments)


def assert_closed(driver):
    """The validation layer reports any object that outlives its device."""
    gc.collect()
    assert driver.created == driver.destroyed


@pytest.mark.parametrize("lasting", [True, False], ids=["lasting", "passing"])
def test_a_call_that_found_no_memory_can_be_made_again(driver, lasting, full):
    errors = []

    def again(function, *arguments):
        try:
            return function(*arguments)
        except OutOfMemoryError as error:
            errors.append(str(error))
        driver.mend()
        return function(*arguments)

    program(driver, plainly)
    walk = places(driver.calls, None, full, None if lasting else 5)
    for place in walk:
        driver.fail(FULL, place, lasting)
        before = len(errors)
        program(driver, again)
        assert driver.struck or len(errors) > before
        assert_closed(driver)
    assert len(errors) > len(walk) / 2
    assert all(FULL in error for error in errors)


def test_after_a_reset_every_run_says_so_and_a_new_manager_works(driver):
    program(driver, plainly)
    raised = []
    for place in places(driver.calls, TELLING, full=True):
        driver.fail(LOST, place)
        try:
            program(driver, plainly)
        except DeviceLostError as error:
            raised.append(str(error))
        assert driver.struck
        assert_closed(driver)
    assert len(raised) >= 5
    assert all("reset the GPU" in error for error in raised)
    driver.mend()
    program(driver, plainly)
