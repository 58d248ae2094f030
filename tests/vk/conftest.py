import pytest

from kpcore.runtime.backends import choose
from kpcore.vk.device import Device


@pytest.fixture
def device(validation_messages):
    """A device of the test's own. Closing it makes the validation layer report any leak."""
    opened = Device.open(choose("vulkan", 0).adapter)
    yield opened
    opened.close()
