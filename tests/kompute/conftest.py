import logging

import pytest

import kpcore as kp


@pytest.fixture
def manager():
    with kp.Manager() as made:
        yield made


@pytest.fixture
def warned(caplog):
    """A function that returns the warnings logged to `kp` so far, as one string."""
    return lambda: "\n".join(
        record.getMessage()
        for record in caplog.records
        if record.name == "kp" and record.levelno == logging.WARNING
    )
