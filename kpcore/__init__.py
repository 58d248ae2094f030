"""Machine learning on any Vulkan GPU."""

from kpcore.errors import KomputeError
from kpcore.linear.estimator import LogisticRegression, load
from kpcore.runtime.backends import devices
from kpcore.version import __version__

__all__ = ["KomputeError", "LogisticRegression", "__version__", "devices", "load"]
