"""A shader together with its objects, its workgroup count and its constants."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpcore.errors import ShaderError
from kpcore.kompute import checks
from kpcore.kompute.arguments import Constants
from kpcore.kompute.compiler import compile_source
from kpcore.kompute.context import Context, Owned
from kpcore.kompute.memory import Memory, memory_list
from kpcore.vk.buffer import Buffer
from kpcore.vk.features import require_support
from kpcore.vk.image import ImageView
from kpcore.vk.pipeline import PipelineSpec
from kpcore.vk.recording import Binding
from kpcore.vk.reflect import Shader, reflect

ShaderCode: TypeAlias = bytes | bytearray | memoryview | NDArray[np.uint32] | str | os.PathLike[str]


class Kernel(NamedTuple):
    """All that a dispatch needs."""

    objects: list[Memory]
    written: list[Memory]
    shader: Shader
    binding: Binding
    groups: list[int]
    pushed: bytes | None
    """The push constants of a dispatch that brings none."""


class Algorithm(Owned):
    """Make one with `Manager.algorithm`. It keeps its objects alive."""

    _noun = "algorithm"

    def __init__(self, context: Context) -> None:
        self._kernel: Kernel | None = None
        # Sequences go on using the binding they recorded after an operation rebuilds this.
        self._bindings: weakref.WeakSet[Binding] = weakref.WeakSet()
        super().__init__(context)

    def get_mem_objects(self) -> list[Memory]:
        """The tensors and images, in the order of their bindings."""
        return list(self._kernel.objects) if self._kernel else []

    get_tensors = get_mem_objects

    def is_init(self) -> bool:
        """Whether it has a shader, and neither it nor its manager was destroyed."""
        return self._kernel is not None

    def _build(
        self,
        given: Iterable[Memory],
        code: ShaderCode,
        workgroup: Iterable[int] | None,
        spec_consts: ArrayLike | None,
        push_consts: ArrayLike | None,
    ) -> None:
        context, adapter = self._context, self._context.device.adapter
        objects = memory_list(given, "the algorithm", least=0)
        self._require_all(objects)
        spirv = _spirv(code)
        constants = Constants.of(spec_consts, "the specialisation constants")
        push = Constants.of(push_consts, "the push constants")
        values = checks.specialisation_bytes(reflect(spirv), constants)
        shader = reflect(spirv, values)
        require_support(shader, adapter, context.enabled)
        checks.check_bindings(shader, objects)
        checks.check_limits(shader, objects, adapter)
        groups = checks.group_counts(workgroup, objects[0].size() if objects else 1, adapter)
        pushed = checks.push_bytes(shader, push) if push.data else None
        resources = [item._storage.resource for item in objects]
        block = shader.push.size if shader.push else 0
        spec = PipelineSpec(
            spirv,
            len(objects),
            block + -block % 4,
            values,
            images=frozenset(i for i, item in enumerate(resources) if not isinstance(item, Buffer)),
            entry=shader.entry,
        )
        changed = {slot.binding for slot in shader.slots if slot.written}
        writes = [index in changed for index in range(len(objects))]
        with context.making():
            pipeline = context.pipelines.get(spec)
            with context.device.lock:
                self._require_all(objects)  # Another thread may have destroyed one meanwhile.
                bound = [
                    item
                    if isinstance(item, Buffer)
                    else ImageView(item, checks.view_format(shader, index, item.format))
                    for index, item in enumerate(resources)
                ]
                binding = Binding(pipeline, bound, writes)
                self._bindings.add(binding)
                written = [item for index, item in enumerate(objects) if index in changed]
                self._kernel = Kernel(objects, written, shader, binding, groups, pushed)

    def _require_all(self, objects: list[Memory]) -> None:
        for item in (self, *objects):
            item._require_usable(self._context)

    def _release(self) -> None:
        self._kernel = None
        for binding in list(self._bindings):
            binding.destroy()
            for view in binding.buffers:
                if isinstance(view, ImageView):
                    view.destroy()


def _spirv(code: Any) -> bytes:
    if isinstance(code, str | os.PathLike):
        return compile_source(code)
    try:
        return bytes(memoryview(code))
    except TypeError:
        raise ShaderError(
            f"Got {type(code).__name__} for the shader. Pass SPIR-V as bytes, or GLSL as a str."
        ) from None
