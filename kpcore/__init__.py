"""Machine learning on any Vulkan GPU, and Kompute's interface: `import kpcore as kp`."""

from kpcore import nn, onnx, rl
from kpcore.errors import KomputeError
from kpcore.kompute.algorithm import Algorithm
from kpcore.kompute.commands import Commands
from kpcore.kompute.compiler import compile_source
from kpcore.kompute.enums import DataTypes, MemoryTypes
from kpcore.kompute.manager import Manager
from kpcore.kompute.memory import Image, Memory, Tensor
from kpcore.kompute.operations import (
    OpAlgoBase,
    OpAlgoDispatch,
    OpBase,
    OpCopy,
    OpMemoryBarrier,
    OpMult,
    OpSyncDevice,
    OpSyncLocal,
)
from kpcore.kompute.sequence import Sequence
from kpcore.kompute.structs import glsl_struct, std430_dtype
from kpcore.linear.estimator import LogisticRegression
from kpcore.loading import load
from kpcore.runtime.backends import devices
from kpcore.version import __version__

# Kompute's spellings up to 0.9.0.
OpTensorCopy = OpCopy
OpTensorSyncDevice = OpSyncDevice
OpTensorSyncLocal = OpSyncLocal
TensorTypes = MemoryTypes

# Kompute offers its enums' values as attributes too. They stay out of __all__, since a star
# import would hide bool, int and float.
device, host, storage, deviceAndHost = MemoryTypes
bool, int, uint, float, double, custom, short, ushort, char, uchar = DataTypes

__all__ = [
    "Algorithm",
    "Commands",
    "DataTypes",
    "Image",
    "KomputeError",
    "LogisticRegression",
    "Manager",
    "Memory",
    "MemoryTypes",
    "OpAlgoBase",
    "OpAlgoDispatch",
    "OpBase",
    "OpCopy",
    "OpMemoryBarrier",
    "OpMult",
    "OpSyncDevice",
    "OpSyncLocal",
    "OpTensorCopy",
    "OpTensorSyncDevice",
    "OpTensorSyncLocal",
    "Sequence",
    "Tensor",
    "TensorTypes",
    "__version__",
    "compile_source",
    "devices",
    "glsl_struct",
    "load",
    "nn",
    "onnx",
    "rl",
    "std430_dtype",
]
