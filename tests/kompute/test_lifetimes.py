"""Who keeps what alive, what destruction leaves behind, and leaks."""

import copy
import gc
import itertools
import json
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest
from kompute import churn
from kompute.kit import INCREMENT, SLOW, slow_sequence
from support import run_python

import kpcore as kp
from kpcore.errors import UsageError


def test_a_view_keeps_its_tensor_alive_until_the_manager_goes(manager):
    tensor = manager.tensor([1, 2, 3])
    view = tensor.data()
    assert view.base is tensor
    del tensor
    gc.collect()
    manager.tensor([9, 9, 9])
    assert view.base.is_init()
    assert view.tolist() == [1, 2, 3]
    manager.destroy()
    assert not view.base.is_init()


@pytest.mark.parametrize("memory_type", [kp.device, kp.host, kp.deviceAndHost])
@pytest.mark.parametrize("take", [kp.Tensor.data, np.asarray, lambda t: memoryview(t.data()[:])])
def test_a_view_outlives_destruction(manager, memory_type, take):
    device = manager._context.device
    tensor = manager.tensor(np.full(100_000, 7), memory_type)
    view = take(tensor)
    tensor.destroy()
    manager.tensor(np.zeros(100_000), memory_type).destroy()
    manager.destroy()
    view[0] = 8
    assert np.sum(view) == 700_001
    assert device.allocator.block_count == 1
    del view
    assert (device.allocator.block_count, device.object_count) == (0, 0)


def test_destroy_frees_at_once_when_no_view_is_left(manager):
    allocator, tensor = manager._context.device.allocator, manager.tensor([1])
    manager.sequence().eval(kp.OpSyncDevice([tensor]))
    assert tensor.data() == 1
    tensor.destroy()
    assert allocator.used_bytes == 0


def test_objects_keep_what_they_need_and_the_device_goes_with_the_last():
    manager = kp.Manager()
    device, tensor = manager._context.device, manager.tensor([0], kp.host)
    sequence = manager.sequence().record(kp.OpAlgoDispatch(manager.algorithm([tensor], INCREMENT)))
    held = weakref.ref(tensor)
    del manager, tensor
    sequence.eval()
    assert held().data() == 1
    sequence.clear()
    assert held() is None
    del sequence
    assert (device.closed, device.object_count) == (True, 0)


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::3])
def test_any_order_of_destruction_under_running_work(manager, order):
    tensor = manager.tensor([0], kp.host)
    algorithm, view = manager.algorithm([tensor], SLOW), tensor.data()
    sequence = manager.sequence().eval_async(kp.OpAlgoDispatch(algorithm))
    objects = [manager, tensor, algorithm, sequence]
    for index in order * 2:
        objects[index].destroy()
    assert not any(item.is_init() for item in objects[1:])
    assert view == 1


def test_a_dropped_sequence_finishes_its_work(manager):
    tensor = manager.tensor([0])
    slow_sequence(manager, tensor).eval_async()
    gc.collect()
    manager.sequence().eval(kp.OpSyncLocal([tensor]))
    assert tensor.data() == 8


def test_objects_are_context_managers():
    with kp.Manager() as manager:
        with manager.tensor([1]) as tensor, manager.algorithm([tensor], INCREMENT) as algorithm:
            with manager.sequence() as sequence, manager.image([1], 1, 1, 1) as picture:
                objects = [tensor, algorithm, sequence, picture]
                assert all(item.is_init() for item in objects)
            assert tensor.is_init()
        assert not any(item.is_init() for item in objects)
        assert manager.is_init()
    assert not manager.is_init()
    with pytest.raises(UsageError, match="manager was destroyed"):
        manager.sequence()


@pytest.mark.parametrize("victim", ["tensor", "algorithm", "sequence"])
@pytest.mark.parametrize("runs", range(3))
def test_evaluating_a_destroyed_object_names_it(manager, victim, runs):
    tensor = manager.tensor([0])
    algorithm = manager.algorithm([tensor], INCREMENT)
    sequence = manager.sequence().record(kp.OpAlgoDispatch(algorithm))
    for _ in range(runs):
        sequence.eval()
    {"tensor": tensor, "algorithm": algorithm, "sequence": sequence}[victim].destroy()
    for call in (sequence.eval, sequence.eval, sequence.rerecord):
        with pytest.raises(UsageError, match=f"This {victim} was destroyed"):
            call()


def test_destroyed_and_foreign_objects_are_refused(manager):
    dead = manager.tensor([0])
    dead.destroy()
    with kp.Manager() as other:
        for tensor, message in ((dead, "was destroyed"), (other.tensor([0]), "another manager")):
            with pytest.raises(UsageError, match=message):
                manager.algorithm([tensor], INCREMENT)
            with pytest.raises(UsageError, match=message):
                manager.sequence().record(kp.OpSyncDevice([tensor]))
        foreign = other.algorithm([other.tensor([0])], INCREMENT)
        with pytest.raises(UsageError, match="algorithm belongs to another manager"):
            manager.sequence().record(kp.OpAlgoDispatch(foreign))
    with pytest.raises(UsageError, match="was destroyed"):
        dead.data()
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(manager.tensor([0]))


@pytest.mark.parametrize(
    "ending", ["", "del m, t", "m.destroy(); v[0] = 1", "s.cycle = s; del s, m, t, v"]
)
def test_the_process_exits_cleanly_with_work_running(ending):
    program = (
        f"import kpcore as kp; m = kp.Manager(); t = m.tensor([0]); v = t.data()\n"
        f"s = m.sequence().eval_async(kp.OpAlgoDispatch(m.algorithm([t], {SLOW!r})))\n{ending}"
    )
    done = run_python("-c", program)
    assert done.returncode == 0, done.stderr
    assert "Vulkan validation" not in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("kind", churn.MAKERS)
def test_making_and_dropping_leaves_memory_flat(kind, full):
    rounds = 10_000 if full else 20 if kind == "manager" else 1000
    # The validation layer itself grows by 3 KB for each command buffer that it has seen.
    variables = os.environ | {"KPCORE_VALIDATE": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, churn.__file__, kind, str(rounds)]
    grown = json.loads(subprocess.check_output(command, env=variables))
    assert (grown["vulkan objects"], grown["device bytes"]) == (0, 0)
    assert grown["python objects"] < 20
    assert grown["resident bytes"] < 8 << 20


def test_ten_thousand_live_tensors_take_few_allocations(manager):
    tensors = [manager.tensor([index] * 3) for index in range(10_000)]
    assert manager._context.device.allocator.block_count < 16
    assert [tensor.data()[2] for tensor in tensors] == list(range(10_000))
