"""Machine learning on any Vulkan GPU."""

from kpcore.errors import KomputeError
from kpcore.version import __version__

__all__ = ["KomputeError", "__version__"]
