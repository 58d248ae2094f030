import pytest


@pytest.fixture
def slow_device(device, full):
    """For tests whose time on software Vulkan goes into compiling what other tests cover."""
    if device == "vulkan" and not full:
        pytest.skip("It is slow on software Vulkan; --full runs it.")
    return device
