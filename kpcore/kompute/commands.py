"""What an operation can ask the device to do."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from numpy.typing import ArrayLike

from kpcore.errors import UsageError
from kpcore.kompute import checks
from kpcore.kompute.algorithm import Algorithm
from kpcore.kompute.arguments import Constants
from kpcore.kompute.context import Context, Owned
from kpcore.kompute.memory import Image, Memory, memory_list
from kpcore.kompute.storage import Storage
from kpcore.vk.recording import Recording


class Commands:
    """Given to `OpBase.record`. Commands run in order; barriers between them are automatic.

    They are checked now and reach Vulkan at the first evaluation, so an operation that fails
    part-way leaves its sequence as it was.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._steps: list[tuple[Callable[..., None], *tuple[Any, ...]]] = []
        self._used: list[Owned] = []
        self._written: list[Storage] = []
        self._host_updates: list[tuple[Storage | None, Storage]] = []
        """Each change to a host copy: from another host copy, or from the device if None."""

    def sync_device(self, objects: Iterable[Memory]) -> None:
        """Copy each object's `data()` to the device."""
        for storage in self._use(objects):
            if storage.staged:
                self._steps.append((Recording.copy_whole, storage.host, storage.resource))

    def sync_local(self, objects: Iterable[Memory]) -> None:
        """Copy each object from the device to its `data()`."""
        for storage in self._use(objects):
            if storage.staged:
                self._steps.append((Recording.copy_whole, storage.resource, storage.host))
                self._host_updates.append((None, storage))

    def copy(self, source: Memory, target: Memory) -> None:
        """Copy on the device. As in Kompute, the target's `data()` gets the source's too."""
        old, new = self._use([source, target])
        if (source.dtype, source.size()) != (target.dtype, target.size()):
            raise UsageError(
                f"Cannot copy {source!r} to {target!r}. Give both the same type and size."
            )
        both_images = isinstance(source, Image) and isinstance(target, Image)
        if both_images and _extent(source) != _extent(target):
            raise UsageError(
                f"Cannot copy an image of {_extent(source)} to one of {_extent(target)}. "
                "Give both the same width and height."
            )
        if source is not target:
            self._steps.append((Recording.copy_whole, old.resource, new.resource))
            self._written.append(new)
            if new.staged and old.host is not None:
                self._host_updates.append((old, new))

    def dispatch(self, algorithm: Algorithm, push_consts: ArrayLike | None = None) -> None:
        """Run an algorithm, with its own push constants unless others are given."""
        require_algorithm(algorithm)._require_usable(self._context)
        kernel = algorithm._kernel
        if kernel is None:
            raise UsageError("This algorithm has no shader. Pass one to Manager.algorithm.")
        self._use(kernel.objects)
        push, pushed = Constants.of(push_consts, "the push constants"), kernel.pushed
        if push.data or pushed is None:
            pushed = checks.push_bytes(kernel.shader, push)
        self._used.append(algorithm)
        self._written += [item._storage for item in kernel.written]
        self._steps.append((Recording.dispatch, kernel.binding, kernel.groups, pushed))

    def barrier(self, objects: Iterable[Memory] = ()) -> None:
        """Make later commands wait for all earlier ones, whether or not they share objects."""
        self._use(objects)
        self._steps.append((Recording.barrier,))

    def _use(self, given: Iterable[Memory]) -> list[Storage]:
        objects = memory_list(given, "the command", least=0)
        for item in objects:
            item._require_usable(self._context)
        self._used += objects
        return [item._storage for item in objects]


def require_algorithm(given: Any) -> Algorithm:
    if not isinstance(given, Algorithm):
        raise UsageError(
            f"Got a {type(given).__name__} for the algorithm. Make one with Manager.algorithm."
        )
    return given


def _extent(image: Any) -> str:
    return f"{image.width} by {image.height}"
