"""The operations behind KomputeShader."""

from __future__ import annotations

import contextlib
import logging
import re
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kpcore
from kpcore.vk.reflect import reflect

from . import shader_values
from .managers import manager_for
from .objects import objects

Array = NDArray[Any]
Upload = tuple[int, int, str, Array]  # A binding, a version, a GLSL type and the bytes.


class Session:
    """One node's buffers and shader. The addon makes one call on it at a time."""

    def __init__(self, device: str, lost: Iterable[int] = ()) -> None:
        self.device = device
        self._manager = manager_for(device)
        self._sequence = self._manager.sequence()
        self._tensors: dict[int, kpcore.Tensor] = {}
        self._kinds: dict[int, str] = {}
        self._versions: dict[int, int] = {}
        self._unsent: set[int] = set()
        self._lost = set(lost)
        self._source: tuple[str, str] | None = None
        self._compiled = b""
        self._recipe: object = None
        self._algorithm = self._manager.algorithm()

    def on_a_live_device(self) -> Session:
        """Itself, or after a reset of the GPU a new one, which knows what must be set again."""
        if self._manager.is_init():
            return self
        return Session(self.device, {*self._lost, *self._tensors})

    def run(self, uploads: list[Upload], request: dict[str, Any]) -> list[str]:
        """It returns the warnings."""
        self._store(uploads)
        self._require_kept(self._lost)
        spirv = self._spirv(request)
        shader = reflect(spirv)
        shader_values.require_types(self._kinds, shader)
        with _logged_warnings() as warnings:
            push = shader_values.push_constants(request["push"], shader)
            self._record(kpcore.OpAlgoDispatch(self._built(spirv, request), push))
        self._evaluate()
        return warnings

    def read(self, uploads: list[Upload], binding: int, kind: str) -> Array:
        self._store(uploads)
        self._require_kept(self._lost & {binding})
        tensor = self._tensors[binding]
        self._record(kpcore.OpSyncLocal([tensor]))
        self._evaluate()
        return shader_values.content(tensor.data(), kind)

    def _store(self, uploads: list[Upload]) -> None:
        for binding, version, kind, content in uploads:
            # A node repeats an upload until it hears that a call with it succeeded.
            if self._versions.get(binding) == version:
                continue
            data = shader_values.elements(content, kind)
            old = self._tensors.get(binding)
            if old is not None and (old.dtype, old.shape) == (data.dtype, data.shape):
                old.data()[:] = data
            else:
                self._tensors[binding] = self._manager.tensor_t(data)
            self._versions[binding], self._kinds[binding] = version, kind
            self._unsent.add(binding)
            self._lost.discard(binding)

    @staticmethod
    def _require_kept(lost: set[int]) -> None:
        if lost:
            raise kpcore.KomputeError(
                f"The driver reset the GPU, and the buffers {sorted(lost)} went with it. "
                "Call set_buffer() for them again."
            )

    def _built(self, spirv: bytes, request: dict[str, Any]) -> kpcore.Algorithm:
        bindings = sorted(self._tensors)
        if bindings != list(range(len(bindings))):
            gap = next(index for index, binding in enumerate(bindings) if index != binding)
            raise kpcore.KomputeError(
                f"Buffer {bindings[-1]} is set, but buffer {gap} is not. "
                "Call set_buffer() for every binding from 0 up."
            )
        tensors = [self._tensors[binding] for binding in bindings]
        constants = [part for _, value in request["constants"] for part in np.ravel(value).tolist()]
        recipe = (tensors, spirv, request["groups"], constants)
        if recipe != self._recipe:
            self._algorithm = self._manager.algorithm(tensors, spirv, request["groups"], constants)
            self._recipe = recipe
        return self._algorithm

    def _spirv(self, request: dict[str, Any]) -> bytes:
        if not isinstance(request["shader"], str):
            return bytes(request["shader"])
        source = (request["shader"], request["project"])
        if source != self._source:
            # Godot's own shader files begin with this marker, which is not GLSL.
            glsl = re.sub(r"^[ \t]*#\[compute\]", "", source[0], flags=re.MULTILINE)
            self._compiled = kpcore.compile_source(glsl, include_dirs=[source[1]])
            self._source = source
        return self._compiled

    def _record(self, op: kpcore.OpBase) -> None:
        self._sequence.clear()
        if self._unsent:
            self._sequence.record(kpcore.OpSyncDevice(map(self._tensors.__getitem__, self._unsent)))
        self._sequence.record(op)

    def _evaluate(self) -> None:
        self._sequence.eval_async()
        self._unsent.clear()
        self._sequence.eval_await()


def run(handle: int, device: str, *arguments: Any) -> list[str]:
    return _session(handle, device).run(*arguments)


def read(handle: int, device: str, *arguments: Any) -> Array:
    return _session(handle, device).read(*arguments)


def _session(handle: int, device: str) -> Session:
    session: Session = objects[handle].on_a_live_device() if handle in objects else Session(device)
    objects[handle] = session
    if session.device != device:
        raise kpcore.KomputeError(
            f'device is "{device}", but the buffers are on "{session.device}". '
            "Call clear_buffers() first, or change it back."
        )
    return session


@contextlib.contextmanager
def _logged_warnings() -> Iterator[list[str]]:
    """Collect this thread's warnings, so that Godot can show them."""
    messages: list[str] = []
    thread = threading.get_ident()

    def divert(record: logging.LogRecord) -> bool:
        mine = record.thread == thread and record.levelno >= logging.WARNING
        if mine:
            messages.append(record.getMessage())
        return not mine

    logging.getLogger("kp").addFilter(divert)
    try:
        yield messages
    finally:
        logging.getLogger("kp").removeFilter(divert)


OPERATIONS = {"run": run, "read": read}
