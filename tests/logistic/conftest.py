from dataclasses import replace

import pytest

from kpcore.runtime import backends


@pytest.fixture(params=["cpu", "vulkan"])
def device(request):
    return request.param


@pytest.fixture
def restrict(monkeypatch):
    """Call it to make Vulkan plans assume less of the device than it offers."""
    real = backends.target_of

    def apply(**limits):
        monkeypatch.setattr(backends, "target_of", lambda item: replace(real(item), **limits))

    return apply
