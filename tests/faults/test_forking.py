"""A process that is forked after Vulkan has started. The driver's threads do not come with it."""

import sys

import pytest
from support import run_python

PROGRAM = """
import multiprocessing, numpy as np, pytest, kpcore
from kpcore.errors import DeviceError
from kpcore.runtime import backends, trials

x = np.random.default_rng(0).normal(size=(200, 4))
y = x[:, 0] > 0

def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0, work

def fresh():
    assert kpcore.Manager().tensor([1]).data() == [1]

def inheriting():
    assert np.allclose(automatic.predict(x), wanted, atol=1e-5) and automatic.device_ == "cpu"
    assert kpcore.LogisticRegression().fit(x, y).score(x, y) > 0.95
    assert [device.id for device in kpcore.devices()] == ["cpu"]
    for call in [
        lambda: named.predict(x),
        lambda: kpcore.LogisticRegression(device="vulkan").fit(x, y),
        kpcore.Manager,
        lambda: manager.tensor([1]),
        sequence.eval,
    ]:
        with pytest.raises(DeviceError, match="forked.*spawn"):
            call()

in_child(fresh)
named, automatic = kpcore.nn.mlp([4, 3], device="vulkan"), kpcore.nn.mlp([4, 3])
named.predict(x)
with pytest.MonkeyPatch.context() as patch:  # "auto" takes the GPU for any work.
    gpu = backends.choose("vulkan", 0)
    patch.setattr(backends, "_TOO_SMALL", gpu)
    patch.setattr(backends, "_best_gpu", lambda: gpu)
    patch.setattr(trials, "CLEAR_SECONDS", 0)
    wanted = automatic.predict(x)
assert automatic.device_ == gpu.id
manager = kpcore.Manager()
sequence = manager.sequence().eval(kpcore.OpSyncDevice([manager.tensor([1])]))
in_child(inheriting)
assert np.array_equal(automatic.predict(x), wanted) and automatic.device_ == gpu.id
sequence.eval()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks by default.")
def test_a_child_uses_numpy_or_is_told_why_not_and_its_parent_goes_on():
    run = run_python("-c", PROGRAM)
    assert run.returncode == 0, run.stderr
    assert "Traceback" not in run.stderr
