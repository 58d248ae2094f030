"""A large batch goes to the GPU in passes, and a second thread may copy half of them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nn.kit import normal, small

from kpcore.runtime import passes, resident


@pytest.mark.parametrize("helper", ["not wanted", "free", "busy", "shut down"])
def test_every_row_gets_its_own_answer(helper, monkeypatch):
    pool, release = ThreadPoolExecutor(1), threading.Event()
    monkeypatch.setattr(passes, "SENT_FLOATS", 4 * 64)
    monkeypatch.setattr(resident, "SHARED_BYTES", 1 << 30 if helper == "not wanted" else 0)
    monkeypatch.setattr(resident, "_helper", pool)
    if helper == "busy":
        pool.submit(release.wait)
    elif helper == "shut down":
        pool.shutdown()
    model = small("vulkan")
    try:
        for count in (65, 129, 256, 1000):
            x = normal(count, 4, seed=count)
            np.testing.assert_allclose(model.predict(x), small("cpu").predict(x), atol=1e-5)
    finally:
        release.set()
        pool.shutdown()


def test_work_that_a_helper_takes_up_late_does_nothing(monkeypatch):
    queued, done = [], []

    def submit(work):
        queued.append(work)
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(resident._helper, "submit", submit)
    with resident._meanwhile(lambda: done.append(1)):
        pass
    queued[0]()
    assert done == [1]


def test_batches_beyond_one_pass_share_a_plan(monkeypatch):
    monkeypatch.setattr(passes, "SENT_FLOATS", 4 * 64)
    model = small("vulkan")
    for count in (100, 200, 400):
        model.predict(normal(count, 4))
    assert len({id(ready) for ready in model._predictor._function._cache.routes.values()}) == 1
