import os

import numpy as np
import pytest

from kpcore.compiler.logistic.layout import Layout
from kpcore.compiler.logistic.training import compile_training
from kpcore.compiler.target import Target
from kpcore.errors import DeviceError
from kpcore.runtime.vulkan_executor import VulkanExecutor
from kpcore.vk import api
from kpcore.vk.buffer import Buffer
from kpcore.vk.hazards import Access, Hazards
from kpcore.vk.pipeline import PipelineCache, PipelineSpec
from kpcore.vk.recording import Binding, Recording
from kpcore.vk.stream import Stream

# With these constants, the kernel adds the second half of a buffer of 16 floats to the first.
ADD_HALVES = Layout(4, 1).dispatch("reduce", "+partials", 2, slots=2)
SPEC = PipelineSpec(
    ADD_HALVES.spirv,
    bindings=1,
    constants=tuple(np.uint32(value).tobytes() for value in ADD_HALVES.constants.values()),
)


def read(start, end, resource=0):
    return Access(resource, start, end, writes=False)


def write(start, end, resource=0):
    return Access(resource, start, end, writes=True)


@pytest.mark.parametrize(
    ("commands", "barriers"),
    [
        ([write(0, 8), read(4, 12)], [False, True]),
        ([read(0, 8), write(4, 12)], [False, True]),
        ([write(0, 8), write(0, 8)], [False, True]),
        ([read(0, 8), read(0, 8)], [False, False]),
        ([write(0, 8), write(8, 16)], [False, False]),
        ([write(0, 8), write(0, 8, resource=1), read(0, 8)], [False, False, True]),
        ([write(0, 8), read(0, 8), read(0, 8), write(0, 8)], [False, True, False, True]),
    ],
)
def test_barriers_stand_only_at_hazards(commands, barriers):
    hazards = Hazards()
    assert [hazards.needs_barrier([access]) for access in commands] == barriers


def test_dependent_dispatches_see_each_other(device):
    stream, buffer = Stream(device), Buffer(device, 64)
    binding = Binding(PipelineCache(device).get(SPEC), [buffer], [True])
    values = np.repeat(np.float32([0, 1]), 8)
    stream.upload(buffer, 0, values.view(np.uint8))
    recording = stream.record()
    for _ in range(3):
        recording.dispatch(binding, ADD_HALVES.groups)
    stream.run([recording.end()])
    stream.download(buffer, 0, values.view(np.uint8))
    assert values[:8].tolist() == [3] * 8


def test_the_validation_layer_notices_a_missing_barrier(device, monkeypatch, validation_messages):
    if os.environ["KPCORE_VALIDATE"] != "1":
        pytest.skip("KPCORE_VALIDATE turns the validation layer off")
    monkeypatch.setattr(Recording, "_barrier", lambda *_: None)
    # The layer lets two shaders write one buffer, so the second shader here only reads it.
    plan = compile_training(10, 4, 2, Target(), solver="auto")
    VulkanExecutor(plan, PipelineCache(device)).run("step")
    assert any(
        "READ_AFTER_WRITE" in text and "vkCmdDispatch" in text for text in validation_messages
    )
    validation_messages.clear()


def test_extension_structures_get_the_type_that_the_specification_gives():
    assert api.struct("VkDeviceQueueGlobalPriorityCreateInfoKHR").sType == 1000174000
    assert api.struct("VkPhysicalDeviceSubgroupSizeControlFeatures").sType == 1000225002


def test_a_failed_call_raises_with_its_name_and_result():
    layer = b"VK_LAYER_that_is_not_there"
    with pytest.raises(DeviceError, match=r"vkEnumerateInstanceExt.*VK_ERROR_LAYER_NOT_PRESENT"):
        api.listed("VkExtensionProperties", api.vk.vkEnumerateInstanceExtensionProperties, layer)


def test_pipelines_are_reused_and_a_damaged_cache_is_replaced(device, monkeypatch, tmp_path):
    monkeypatch.setenv("KPCORE_CACHE", str(tmp_path))
    cache = PipelineCache(device)
    assert cache.get(SPEC) is cache.get(SPEC)
    cache.save()
    whole = cache.path.read_bytes()
    assert PipelineCache(device)._stored == whole[32:] != b""
    cache.path.write_bytes(whole[:-1])
    again = PipelineCache(device)
    assert again._stored == b""
    again.get(SPEC)
    again.save()
    assert PipelineCache(device)._stored != b""


def test_a_cache_that_cannot_be_written_does_no_harm(device, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KPCORE_CACHE", str(tmp_path / "file" / "cache"))
    cache = PipelineCache(device)
    pipeline = cache.get(SPEC)
    cache.save()
    assert cache.get(SPEC) is pipeline
