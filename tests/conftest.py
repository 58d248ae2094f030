"""Every test runs under the validation layer, and fails if the layer says anything."""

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
# Slow cases that the short suite leaves out, to stay within a quarter of an hour.
ONLY_WITH_FULL = (
    "within_a_point_of_scikit_learn[vulkan-digits]",
    "outgrows_its_first_samples[vulkan]",
    "software_drivers_limit[(3000, 8, 1500)]",
    "test_plans_keep_to_what_every_device_offers",
    "test_the_kernels_as_they_are_baked",
    "test_a_variant_states_what_it_needs",
    "test_its_export_holds_python_and_the_models",
    "test_the_fused_kernel_learns_the_same",
    "test_the_editor_bakes_plans_of_version_1_again",
    "signals_late[renderer]",
    "holds_the_latest_weights[renderer]",
    "test_on_the_renderer[named_rows]",
    "test_data_and_files_from_baked_plans",
    "whole_past_the_devices_ring[vulkan]",
)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the long suites whole")
    parser.addoption("--first-seed", type=int, default=0, help="fuzz with other seeds")


def pytest_collection_modifyitems(config, items):
    for item in () if config.getoption("--full") else items:
        if any(part in item.name for part in ONLY_WITH_FULL):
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


@pytest.fixture
def restrict(monkeypatch):
    """Call it to make Vulkan plans assume less of the device than it offers."""
    real = backends.target_of

    def apply(**limits):
        monkeypatch.setattr(backends, "target_of", lambda item: replace(real(item), **limits))

    return apply
