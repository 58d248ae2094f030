"""Every error that kpcore raises on purpose."""


class KomputeError(Exception):
    """The base of kpcore's errors."""


class InputError(KomputeError, ValueError):
    """Data or a setting cannot be used as given."""


class UsageError(InputError, RuntimeError):
    """Kompute's objects were misused. A RuntimeError too, which is what its programs catch."""


class ShaderError(UsageError):
    """A shader does not compile, is not SPIR-V, or does not fit what it was given."""


class NotFittedError(KomputeError, ValueError, AttributeError):
    """A model was used before it was trained."""


class DivergenceError(KomputeError, ValueError):
    """Training made the loss grow instead of fall."""


class ModelFileError(KomputeError, ValueError):
    """A file is damaged, or is not a model that this version can open."""


class StorageError(KomputeError, OSError):
    """A file could not be read or written."""


class MissingFileError(StorageError, FileNotFoundError):
    """A file, or the folder meant to hold it, does not exist."""


class DeviceError(KomputeError, RuntimeError):
    """Vulkan is missing, or the device cannot do what was asked."""


class OutOfMemoryError(DeviceError, MemoryError):
    """The device has no room left. It still works."""


class DeviceLostError(DeviceError):
    """The driver reset the device, and all that was on it is gone."""


class MissingPackageError(KomputeError, ImportError):
    """An optional package is needed, and is not installed."""
