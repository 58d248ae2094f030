"""Operations that a test adds to the bridge, to see what Python holds.

Nothing is collected first: a game that frees a node must get the memory back without that.
"""

from kpcore.runtime import backends

from . import managers
from .objects import objects


def open_devices():
    contexts = [manager._context for manager in managers._managers.values()]
    return [owner.device for owner in [*backends._opened.values(), *contexts]]


def count():
    on_devices = sum(device.allocator.used_bytes for device in open_devices())
    return {"objects": len(objects), "device bytes": on_devices}


def precisions():
    """Those of the networks that are open for predicting."""
    held = [getattr(item, "_held", (0, None))[1] for item in objects.values()]
    return [model.precision for model in held if hasattr(model, "precision")]


OPERATIONS = {"count": count, "precisions": precisions}
