"""Every test runs under the validation layer, and fails if the layer says anything."""

import inspect
import logging
import os
from dataclasses import replace

import pytest

from kpcore.runtime import backends

os.environ.setdefault("KPCORE_VALIDATE", "1")
# Most of a software driver's time goes into compiling kernels that then run only briefly.
os.environ.setdefault("GALLIVM_PERF", "nopt")
# The slowest folders go first, so that the workers end together.
SLOWEST = ["godot", "faults", "onnx_io", "graph", "rl"]


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the long suites whole")
    parser.addoption("--first-seed", type=int, default=0, help="fuzz with other seeds")


def is_slow(item):
    """Whether it is marked so. A marker's `when` takes some of the test's parameters by name."""
    conditions = (marker.kwargs.get("when", lambda: True) for marker in item.iter_markers("slow"))
    return any(
        when(*(item.callspec.params[name] for name in inspect.signature(when).parameters))
        for when in conditions
    )


def pytest_collection_modifyitems(config, items):
    for item in items:
        if not config.getoption("--full") and is_slow(item):
            item.add_marker(pytest.mark.skip("It is slow; --full runs it."))
    ranks = {folder: rank for rank, folder in enumerate(SLOWEST)}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, len(ranks)))


@pytest.fixture
def full(request):
    """Whether a long suite runs whole, or as a seeded subset."""
    return request.config.getoption("--full")


@pytest.fixture
def seeds(request, full):
    """Call it with the numbers of cases for a quick run and for a whole one."""
    first = request.config.getoption("--first-seed")
    return lambda quick, whole: range(first, first + (whole if full else quick))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["KPCORE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def validation_messages():
    messages = []
    handler = logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    logger = logging.getLogger("kpcore.validation")
    logger.addHandler(handler)
    yield messages
    logger.removeHandler(handler)
    assert messages == []


@pytest.fixture(params=["cpu", "vulkan"])
def device(request):
    return request.param


@pytest.fixture(params=["cpu", pytest.param("vulkan", marks=pytest.mark.slow)])
def slow_device(request):
    """As `device`, for a test whose many kernels take a software driver seconds to compile."""
    return request.param


@pytest.fixture
def restrict(monkeypatch):
    """Call it to make Vulkan plans assume less of the device than it offers."""
    real = backends.target_of

    def apply(**limits):
        monkeypatch.setattr(backends, "target_of", lambda item: replace(real(item), **limits))

    return apply
