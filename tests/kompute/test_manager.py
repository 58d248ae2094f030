"""The module's names, choosing a device, and working on someone else's."""

import pytest
from kompute.kit import COPY, INCREMENT, run, shader, slow_sequence

import kpcore as kp
from kpcore.errors import ShaderError, UsageError
from kpcore.vk.adapter import adapters
from kpcore.vk.allocator import Memory
from kpcore.vk.api import vk
from kpcore.vk.buffer import Buffer
from kpcore.vk.device import Device
from kpcore.vk.instance import shared_instance
from kpcore.vk.stream import Stream


@pytest.fixture
def theirs():
    """A device that no manager made, and the arguments that lend it."""
    device = Device.open(adapters()[0])
    queue = device.queues[0]
    handles = [shared_instance(), device.adapter.handle, device.handle, queue.handle]
    yield device, [*handles, queue.family.index]
    device.close()


def test_enum_values_are_attributes_that_a_star_import_leaves_out():
    for member in (*kp.MemoryTypes, *kp.DataTypes):
        assert getattr(kp, member.name) is member
        assert member.name not in kp.__all__
    assert all(hasattr(kp, name) for name in kp.__all__)
    assert isinstance(kp.__version__, str)


def test_devices_describe_themselves(manager):
    properties = manager.get_device_properties()
    assert manager.list_devices()[0] == properties
    assert properties["device_name"] == adapters()[0].name
    assert min(properties["max_work_group_count"]) >= 65535
    assert properties["max_work_group_invocations"] >= 128
    assert len(properties["max_work_group_size"]) == 3
    assert isinstance(properties["timestamps_supported"], bool)


def test_extensions_are_enabled_or_logged(warned):
    wanted = ["VK_KHR_storage_buffer_storage_class", "VK_no_such_thing"]
    with kp.Manager(device=0, family_queue_indices=[], desired_extensions=wanted) as manager:
        assert wanted[0] in manager._context.enabled.extensions
        assert run(manager, [manager.tensor([1])], INCREMENT) == 2
    assert "lacks the extension VK_no_such_thing" in warned()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([99], "no device 99"),
        ([-1], "at least 0"),
        ([0, [99]], "no compute queue family 99"),
        ([0, [], "VK_x"], "Pass a list"),
    ],
)
def test_bad_choices_are_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        kp.Manager(*arguments)


@pytest.mark.parametrize("memory_type", [kp.device, kp.host, kp.deviceAndHost])
def test_a_borrowed_device_is_used_and_never_destroyed(theirs, memory_type):
    device, arguments = theirs
    addresses = [int(vk.ffi.cast("uintptr_t", handle)) for handle in arguments[:4]]
    with kp.Manager.from_vulkan(*addresses, arguments[4]) as manager:
        tensor = manager.tensor([1, 2], memory_type)
        view = run(manager, [tensor], INCREMENT)
        view[0] = 10
        run(manager, [tensor], INCREMENT)
    assert manager._context.device.allocator.block_count == 0

    buffer, stream = Buffer(device, 4, Memory.HOST), Stream(device)
    buffer.mapped()[:] = 1
    recording = stream.record()
    recording.zero(buffer)
    stream.run([recording.end()])
    assert not buffer.mapped().any()
    device.close()
    assert view.tolist() == [11, 4]
    assert view.base is tensor


def test_results_in_flight_on_a_borrowed_device_are_not_overwritten(theirs):
    with kp.Manager.from_vulkan(*theirs[1]) as manager:
        shared, result = (manager.tensor([0], kp.host) for _ in range(2))
        copy = kp.OpAlgoDispatch(manager.algorithm([shared, result], COPY))
        writer = slow_sequence(manager, shared).eval_async()
        manager._context.device.wait_idle()
        manager.sequence().eval(copy)
        writer.eval_await()
        assert (shared.data()[0], result.data()[0]) == (8, 8)


def test_a_borrowed_device_has_only_the_features_that_are_named(theirs):
    with kp.Manager.from_vulkan(*theirs[1]) as manager, pytest.raises(ShaderError, match="Float64"):
        manager.algorithm([manager.tensor([0, 0])], shader("a[0] = 1;", "double a"))


def test_misplaced_handles_are_refused(theirs):
    instance, physical, device, queue, family = theirs[1]
    with pytest.raises(UsageError, match="for a VkDevice"):
        kp.Manager.from_vulkan(instance, physical, queue, queue, family)
    with pytest.raises(UsageError, match="for a VkQueue"):
        kp.Manager.from_vulkan(instance, physical, device, 0, family)
    with pytest.raises(UsageError, match="not one of this instance's"):
        kp.Manager.from_vulkan(instance, 8, device, queue, family)
