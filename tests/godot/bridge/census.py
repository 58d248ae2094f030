"""Operations that a test adds to the bridge, to see what Python holds.

Nothing is collected first: a game that frees a node must get the memory back without that.
"""

from kpcore.runtime import backends

from . import managers
from .state import objects, tasks


def open_devices():
    contexts = [manager._context for manager in managers._managers.values()]
    return [owner.device for owner in [*backends._opened.values(), *contexts]]


def count(_handle):
    on_devices = sum(device.allocator.used_bytes for device in open_devices())
    return {"objects": len(objects), "tasks": len(tasks), "device bytes": on_devices}


def precision(handle):
    return objects[handle].value.model.precision


OPERATIONS = {"count": count, "precision": precision}
