"""Barriers follow from the bytes that a dispatch declares, which the validation layer cannot see.

So these check on the real kernels that no dispatch touches anything else.
"""

from dataclasses import replace

import numpy as np
import pytest

from kpcore import nn
from kpcore.compiler.network import staging
from kpcore.compiler.network.control import CONTROL
from kpcore.compiler.network.kernels import ARENA
from kpcore.runtime import backends
from kpcore.vk.hazards import Access, Hazards


def step_plan(model, loss, **limits):
    target = replace(backends.choose("vulkan", 0).target, **limits)
    return nn.Trainer(model, loss, batch_size=21)._recipe.compile(
        model._network.structure, target, 30
    )


def convolutional():
    layers = nn.Conv2d(2, 3, 3, padding=1), nn.ReLU(), nn.MaxPool2d(), nn.Conv2d(3, 4, 2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, 5), input_shape=(2, 6, 7))


def recurrent():
    return nn.Sequential(nn.Embedding(4, 3), nn.GRU(3, 5, True), nn.LSTM(5, 2), input_shape=5)


def narrow():
    return nn.mlp([6, 9, 2], "tanh")


def staged():
    layers = nn.Conv2d(2, 5, 3, padding=1), nn.Conv2d(5, 3, 3, stride=2), nn.Flatten()
    return nn.Sequential(*layers, input_shape=(2, 6, 7))


@pytest.mark.parametrize("make", [convolutional, staged, recurrent, narrow])
@pytest.mark.slow(when=lambda make: make in (staged, recurrent))
def test_each_dispatch_of_a_step_keeps_to_the_bytes_that_it_declares(make, monkeypatch):
    if make is staged:
        monkeypatch.setattr(staging, "cost", lambda *_: 0)
    fused = make is narrow
    plan = step_plan(make(), "mse", fused_bytes=fused << 14, busy_groups=512)
    executor, random = backends.choose("vulkan", 0).load(plan), np.random.default_rng(0)
    control, size = np.zeros((), CONTROL), plan.buffers[ARENA] // 4
    for name, value in {"rows": 30, "last_epoch": 9, "first_gain": 0.1, "second_gain": 0.1}.items():
        control["settings"][name] = value
    for buffer in plan.inputs:
        executor.write(buffer, random.random(plan.buffers[buffer] // 4, np.float32))

    def run(index, arena):
        executor.write("control", control)
        executor.write(ARENA, arena)
        executor.run_dispatch("step", index)
        return executor.read(ARENA, np.float32, size), executor.read("control", CONTROL, 1)

    for index, dispatch in enumerate(plan.programs["step"]):
        declared, written = np.zeros((2, size), bool)
        for _, start, end, writes in dispatch.spans:
            declared[start // 4 : end // 4] = True
            written[start // 4 : end // 4] |= writes
        arena = random.random(size, np.float32) + 0.5
        poisoned, poisoned_control = run(index, np.where(declared, arena, np.float32("nan")))
        found, (control,) = run(index, arena)
        assert np.array_equal(found[~written], arena[~written]), dispatch.kernel
        assert np.array_equal(found[written], poisoned[written]), dispatch.kernel
        assert control.tobytes() == poisoned_control.tobytes(), dispatch.kernel
        control = np.array(control)
    assert control["state"]["step"] == 1


def test_independent_dispatches_share_a_barrier():
    plan, hazards, barriers = (
        step_plan(nn.mlp([64, 64, 64, 8]), "mse", fused_bytes=48 << 10),
        Hazards(),
        [],
    )
    for dispatch in plan.programs["step"] * 2:
        others = [
            Access(hash(name), 0, 1, name in dispatch.writes) for name in dispatch.buffers[1:]
        ]
        barriers.append(
            hazards.needs_barrier([*others, *(Access(0, *span[1:]) for span in dispatch.spans)])
        )
    # The update and the next batch, the fused layers, and the last sums beside the decision.
    assert sum(barriers[len(barriers) // 2 :]) == 3
