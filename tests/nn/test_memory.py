"""How much of the device's memory a training takes."""

import gc

import numpy as np
import pytest
from nn.kit import X, Y, flat, normal, small

from kpcore import nn
from kpcore.compiler.target import Target
from kpcore.runtime import backends
from kpcore.vk.stream import STAGING_BYTES


def dense():
    return nn.mlp([784, 256, 256, 10], "tanh", device="vulkan"), 1024


def narrow():
    return nn.mlp([64, 64, 64, 8], "tanh", device="vulkan"), 16384


def convolutional():
    layers = [nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(), nn.Conv2d(16, 32, 3), nn.ReLU()]
    layers += [nn.MaxPool2d(), nn.Flatten(), nn.Linear(800, 10)]
    return nn.Sequential(*layers, input_shape=(1, 28, 28), device="vulkan"), 256


@pytest.mark.parametrize("make", [dense, narrow, convolutional])
def test_training_takes_at_most_twice_the_memory_it_needs_and_gives_it_back(make):
    (model, batch), warm = make(), nn.Trainer(small("vulkan"), "mse").fit(X, Y)
    allocator = backends._opened[warm.model.device_].device.allocator
    gc.collect()
    backends.collect()
    x, before = normal(batch, *model.input_shape), allocator.used_bytes
    trainer = nn.Trainer(model, "cross_entropy", batch_size=batch)
    run = trainer.begin_fit(x, np.zeros(batch))
    # An activation function needs no room beside its layer's output, and nor does flattening.
    layers = model._network.structure.layers
    kept = [item.shape for item in layers if item.name.startswith(("linear", "conv", "maxpool"))]
    floats = 3 * len(flat(model)) + batch * sum(map(np.prod, kept)) + 2 * x.size
    # The staging buffer is the host's memory.
    assert x.nbytes < allocator.used_bytes - before - STAGING_BYTES <= 2 * 4 * floats
    # A large GPU splits its sums further, which takes more room.
    for groups in (256, 512, 528):
        large = Target(1 << 31, 32, 512, busy_groups=groups, fused_bytes=48 << 10)
        plan = trainer._recipe.compile(model._network.structure, large, batch)
        assert sum(plan.buffers.values()) <= 2 * 4 * floats
    run.cancel()
    assert allocator.used_bytes == before
