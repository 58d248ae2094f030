"""The operations that sequences record."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from importlib import resources

import numpy as np
from numpy.typing import ArrayLike

from kpcore.errors import UsageError
from kpcore.kompute.algorithm import Algorithm, ShaderCode
from kpcore.kompute.arguments import Constants
from kpcore.kompute.commands import Commands, require_algorithm
from kpcore.kompute.memory import Memory, Tensor, memory_list


class OpBase:
    """Subclass this for an operation of your own, and override any of its three steps."""

    def record(self, commands: Commands) -> None:
        """Say what the device should do. Called when it is recorded, and by `rerecord`."""

    def pre_eval(self) -> None:
        """Called before every submission. What it writes to `data()` is seen by that run."""

    def post_eval(self) -> None:
        """Called once each run has been waited for, with its results in `data()`."""


class OpSyncDevice(OpBase):
    """Copies each object's `data()`, as it is when the sequence runs, to the device."""

    def __init__(self, objects: Iterable[Memory]) -> None:
        self.objects = memory_list(objects, type(self).__name__)

    def record(self, commands: Commands) -> None:
        commands.sync_device(self.objects)


class OpSyncLocal(OpBase):
    """Copies each object from the device to its `data()`."""

    def __init__(self, objects: Iterable[Memory]) -> None:
        self.objects = memory_list(objects, type(self).__name__)

    def record(self, commands: Commands) -> None:
        commands.sync_local(self.objects)


class OpCopy(OpBase):
    """Copies the first object to the rest. Tensors and images can be mixed."""

    def __init__(self, objects: Iterable[Memory]) -> None:
        self.objects = memory_list(objects, type(self).__name__, least=2)

    def record(self, commands: Commands) -> None:
        for target in self.objects[1:]:
            commands.copy(self.objects[0], target)


class OpMemoryBarrier(OpBase):
    """Makes later operations wait for all earlier ones. No result depends on it."""

    def __init__(self, objects: Iterable[Memory] = ()) -> None:
        self.objects = memory_list(objects, type(self).__name__, least=0)

    def record(self, commands: Commands) -> None:
        commands.barrier(self.objects)


class OpAlgoDispatch(OpBase):
    """Runs an algorithm, with its own push constants unless others are given."""

    def __init__(self, algorithm: Algorithm, push_consts: ArrayLike | None = None) -> None:
        self.algorithm = require_algorithm(algorithm)
        self.push_consts: ArrayLike = Constants.of(push_consts, "the push constants").array()

    def record(self, commands: Commands) -> None:
        commands.dispatch(self.algorithm, self.push_consts)


class OpAlgoBase(OpBase):
    """Subclass this for an operation with a shader, and set `shader` to its GLSL or SPIR-V.

    The arguments are those of `Manager.algorithm`. An `algorithm` that is passed is rebuilt for
    this operation, as in Kompute; otherwise a new one is made.
    """

    shader: ShaderCode | None = None

    def __init__(
        self,
        objects: Iterable[Memory],
        algorithm: Algorithm | None = None,
        *,
        workgroup: Iterable[int] | None = None,
        spec_consts: ArrayLike | None = None,
        push_consts: ArrayLike | None = None,
    ) -> None:
        name = type(self).__name__
        self.objects = memory_list(objects, name)
        if self.shader is None:
            raise UsageError(f"{name} has no shader. Set its `shader` to GLSL or SPIR-V.")
        if algorithm is None:
            with self.objects[0]._context.making():
                algorithm = Algorithm(self.objects[0]._context)
        self.algorithm = require_algorithm(algorithm)
        algorithm._build(self.objects, self.shader, workgroup, spec_consts, push_consts)
        self._kernel = algorithm._kernel

    def record(self, commands: Commands) -> None:
        if self.algorithm.is_init():  # Another operation may have rebuilt it since.
            self.algorithm._kernel = self._kernel
        commands.dispatch(self.algorithm)


class OpMult(OpAlgoBase):
    """Multiplies the first two tensors, element by element, into the third."""

    def __init__(self, objects: Iterable[Memory], algorithm: Algorithm | None = None) -> None:
        objects = memory_list(objects, "OpMult")
        kinds = {(type(item), item.dtype.name, item.size()) for item in objects}
        kind, number, size = kinds.pop()
        allowed = ("float32", "int32", "uint32")
        if len(objects) != 3 or kinds or kind is not Tensor or number not in allowed:
            raise UsageError(
                f"OpMult got {objects}. Pass three tensors of one size and one type, which is "
                "float32, int32 or uint32."
            )
        # Signed and unsigned products have the same bits.
        self.shader = built_in("multiply.float" if number == "float32" else "multiply.int")
        super().__init__(
            objects,
            algorithm,
            workgroup=[min(math.ceil(size / 128), 65535)],
            push_consts=np.array([size], np.uint32),
        )


@functools.cache
def built_in(name: str) -> bytes:
    """The SPIR-V of a kernel in shaders/kompute."""
    return (resources.files("kpcore") / "spirv" / "kompute" / f"{name}.spv").read_bytes()
