"""The least that Vulkan 1.1 guarantees, and devices that lack each optional feature."""

import gc
import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from faults import work
from faults.plans import assert_in_bounds, dispatches, shader_of
from graph_kit import resampled
from nn.kit import flat, normal
from onnx_kit import loaded, stylizing, tied
from sequence_models import self_attention
from support import ROOT

import kpcore
from kpcore import nn, rl
from kpcore.compiler.logistic import training
from kpcore.compiler.network.inference import compile_inference
from kpcore.compiler.rl.acting import compile_acting
from kpcore.compiler.target import Target
from kpcore.errors import OutOfMemoryError
from kpcore.linear.predictor import logits
from kpcore.rl.settings import Settings
from kpcore.runtime import backends
from kpcore.vk.allocator import Allocator, Memory
from kpcore.vk.reflect import reflect

KERNELS = sorted((ROOT / "kpcore" / "spirv").rglob("*.spv"))
SHADER, SUBGROUPS, MATRICES = 1, {61, 65}, {9, 5345, 6022}
"""SPIR-V's capabilities."""
MIXED_KERNELS = {
    f"network/{name}" for name in ("pack", "product_mixed", "product_filters_mixed", "rows_mixed")
}
LEAST = {
    "buffer_range": 1 << 27,
    "allocation_size": 1 << 30,
    "group_count": (65535,) * 3,
    "group_size": (128, 128, 64),
    "group_invocations": 128,
    "shared_memory": 16384,
    "subgroup_size": 0,
    "push_bytes": 128,
    "bound_buffers": 4,
}


def assert_portable(shader, name):
    assert shader.version <= (1, 3), name
    assert shader.capabilities <= {SHADER, 50}, name  # 50 asks for an image's size.
    assert not shader.extensions, name
    assert math.prod(shader.local_size) <= 128, name
    assert shader.local_size[2] <= 64, name
    assert shader.shared_bytes <= 16384, name
    assert shader.push is None or shader.push.size <= 128, name
    assert len({(slot.descriptor_set, slot.binding) for slot in shader.slots}) <= 4, name


def test_every_kernel_keeps_to_the_guarantees_unless_it_is_a_variant_that_needs_more():
    assert len(KERNELS) > 30
    for path in KERNELS:
        shader = reflect(path.read_bytes())
        if "mixed" in path.name:
            assert shader.capabilities <= {SHADER, *SUBGROUPS, *MATRICES}, path.name
            shader = replace(shader, capabilities=shader.capabilities - MATRICES, extensions=())
        if any(word in path.name for word in ("subgroups", "mixed", "wide")):
            assert math.prod(shader.local_size) <= 256, path.name
            shader = replace(
                shader, capabilities=shader.capabilities - SUBGROUPS, local_size=(1, 1, 1)
            )
        assert_portable(shader, path.name)


def every_layer(device="auto"):
    def forward(x):
        image = nn.Embedding(5, 6)(x).reshape(-1, 1, 6, 6)
        image = nn.MaxPool2d()(nn.Conv2d(1, 2, 3, padding=1)(image))
        return nn.Linear(18, 3)(nn.Dropout(0.1)(nn.LayerNorm(18)(nn.Flatten()(image))))

    return nn.Model(forward, 6, device=device)


def plans_for(target):
    sizes = itertools.product((1, 3_000_000), (1, 7, 64, 3000), (2, 3, 10, 300))
    for rows, features, classes in sizes:
        yield compile_inference([logits(min(rows, 1024), classes, features)], target)
        for solver in ("gd", "auto") * (rows * features < 1e9):
            yield training.compile_training(
                rows, features, classes, target, solver=solver, weighted=True, dispatch_seconds=1
            )
    networks = [(every_layer(), 64), (nn.mlp([64, 128, 128, 10]), 4096), (nn.mlp([1, 2]), 2**21)]
    for model, batch in [*networks, (nn.mlp([2000, 2000, 2]), 3)]:
        recipe = nn.Trainer(model, "cross_entropy", batch_size=batch, clip_norm=1)._recipe
        yield recipe.compile(model._network.structure, target, 3_000_000, ["validate", "check"])
        yield compile_inference([model._network.structure.output_for(batch)], target)
    quantized = loaded(tied(), weights="int4")._network.structure
    yield from (compile_inference([quantized.output_for(rows)], target) for rows in (4, 300))
    for proto in (self_attention(), stylizing()):
        yield compile_inference([loaded(proto)._network.structure.output_for(2)], target)
    yield compile_inference([resampled()[0]], target)
    actions = {"a": rl.Discrete(5), "b": rl.Continuous(2)}
    seeing = rl.Policy({"view": rl.Image((3, 84, 84)), "speed": 1}, actions, memory=64)
    for policy, rows in ((rl.Policy(9, actions), 4096), (seeing, 64)):
        yield compile_acting(policy._state.design, rows, target)
        for imitates in (False, True):
            yield Settings().compile(policy._state.design, imitates, target)


def least_gpu():
    adapter = backends.choose("vulkan", 0).adapter
    return replace(adapter, kind="integrated", limits=replace(adapter.limits, **LEAST))


@pytest.mark.parametrize("portable", [True, False], ids=["portable", "the least GPU"])
def test_every_dispatch_keeps_to_the_guarantees_once_it_is_specialised(portable, full):
    target, kernels = Target() if portable else backends.target_of(least_gpu()), {}
    for plan in plans_for(target):
        assert_in_bounds(plan, target)
        for dispatch in dispatches(plan):
            assert len(dispatch.buffers) <= 4
            assert len(dispatch.push) <= 32
            own = kernels.setdefault((dispatch.kernel, dispatch.variant), {})
            own[*dispatch.constants.values(), len(dispatch.calls)] = dispatch
    for name, own in kernels.items():
        for index in np.random.default_rng(0).permutation(len(own))[: 60 if full else 4]:
            assert_portable(shader_of(list(own.values())[index]), name)
    built = {f"{path.parent.name}/{path.name.partition('.')[0]}" for path in KERNELS}
    unseen = {name for name in built if name.startswith(("logistic", "network"))}
    unseen -= {kernel for kernel, _ in kernels} | MIXED_KERNELS
    assert unseen == ({"network/rows"} if portable else set())


def without_clock(adapter):
    families = tuple(replace(family, timestamp_bits=0) for family in adapter.families)
    return replace(adapter, families=families)


LACKS = {
    "subgroups": lambda own: replace(own, limits=replace(own.limits, subgroup_size=0)),
    "timestamps": without_clock,
    "a count of compute units": lambda own: replace(own, compute_units=0),
    "extensions": lambda own: replace(
        LACKS["subgroups"](own), extensions=own.extensions & {"VK_KHR_portability_subset"}
    ),
    # Of a memory type's properties, 8 is being cached on the host.
    "cached memory": lambda own: replace(
        own, memory_types=tuple(flags & ~8 for flags in own.memory_types)
    ),
    "everything": lambda own: replace(
        LACKS["cached memory"](without_clock(LACKS["extensions"](least_gpu()))), kind=own.kind
    ),
}


def layered_fit(device):
    x = np.random.default_rng(0).integers(0, 5, (20, 6))
    trainer = nn.Trainer(every_layer(device), "mse", nn.SGD(0.1), 8)
    return lambda: flat(trainer.fit(x, normal(20, 3), 2).model)


@pytest.mark.parametrize("lack", LACKS)
def test_a_device_that_lacks_a_feature_gives_the_same_answers(lack, monkeypatch, full):
    adapter = LACKS[lack](backends.choose("vulkan", 0).adapter)
    monkeypatch.setattr(backends, "adapters", lambda: [adapter])
    monkeypatch.setattr(backends, "_opened", {})
    jobs = [work.logistic_fit]
    if lack == "everything":
        monkeypatch.setattr(backends, "target_of", lambda _: Target())
        jobs += [work.network_fit, work.onnx_run]
    for job in [*work.JOBS, layered_fit] if full else jobs:
        np.testing.assert_allclose(job("vulkan")(), job("cpu")(), 2e-3, 2e-4, err_msg=job.__name__)
    gc.collect()
    backends._opened["vulkan:0"].device.close()


def test_host_memory_stands_in_when_the_mappable_part_of_the_device_is_full(monkeypatch):
    allocate, refused = Allocator.allocate, []

    def without_shared(self, needs, memory):
        if memory is Memory.SHARED:
            refused.append(needs.size)
            raise OutOfMemoryError("The heap is full.")
        return allocate(self, needs, memory)

    monkeypatch.setattr(Allocator, "allocate", without_shared)
    rows = np.random.default_rng(0).normal(size=(5, 4))
    model = nn.mlp([4, 3], device="cpu")
    wanted = model.predict(rows)
    model.device = "vulkan"
    np.testing.assert_allclose(model.predict(rows), wanted, atol=1e-5)
    assert refused
    with kpcore.Manager() as manager:
        source = manager.tensor([1, 2], kpcore.MemoryTypes.deviceAndHost)
        target = manager.tensor([0, 0])
        sequence = manager.sequence().record(kpcore.OpCopy([source, target]))
        sequence.record(kpcore.OpSyncLocal([target])).eval()
        assert target.data().tolist() == [1, 2]
