"""Every test runs under the validation layer, and fails if the layer says anything."""

import logging
import os

import pytest

os.environ.setdefault("KPCORE_VALIDATE", "1")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the long suites whole")


@pytest.fixture
def full(request):
    """Whether a long suite runs whole, or as a seeded subset."""
    return request.config.getoption("--full")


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
