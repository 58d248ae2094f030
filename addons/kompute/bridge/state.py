"""What lives in Python between requests."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, NamedTuple


class Pause(NamedTuple):
    """What a task yields after each slice of work."""

    report: dict[str, Any]
    until_next_frame: bool


# A long operation. It is sent its job's controls before each slice, returns its result, and is
# closed if the job is cancelled.
Task = Generator[Pause, dict[str, Any], Any]

# Nodes' models and the like, by a handle that GDScript chose.
objects: dict[int, Any] = {}
# Unfinished tasks, by the number of their job.
tasks: dict[int, Task] = {}
