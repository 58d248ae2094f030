import pytest


@pytest.fixture(params=["cpu", "vulkan"])
def device(request):
    return request.param
