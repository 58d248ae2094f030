"""Tensors and images."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kpcore.errors import UsageError
from kpcore.kompute.arguments import listed, whole_number
from kpcore.kompute.context import Context, Owned
from kpcore.kompute.enums import DATA_TYPES, DataTypes, MemoryTypes
from kpcore.kompute.storage import Storage
from kpcore.vk.image import Format

_exporting = threading.local()


class Memory(Owned):
    """The base of `Tensor` and `Image`."""

    def __init__(
        self,
        context: Context,
        data: NDArray[Any],
        memory_type: MemoryTypes,
        picture: tuple[int, int, Format] | None = None,
    ) -> None:
        if not data.size:
            raise UsageError(
                f"The data has the shape {data.shape}, but a {self._noun} cannot be empty. "
                "Give it at least one element."
            )
        self._shape, self._dtype, self._memory_type = data.shape, data.dtype, memory_type
        self._storage = Storage(context.device, data, memory_type, picture)
        super().__init__(context)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the data that it was made from."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def data(self) -> NDArray[Any]:
        """A live, writable, flat view of the host's copy. Its `base` is this object.

        It waits for any run that is writing that copy.
        """
        with self._context.device.lock:
            self._require_usable()
            if self._storage.host is not None:
                self._context.device.wait_for_writers(self._storage.host)
            held, keeper = self._storage.bytes, self._storage.keeper
        if held is None:
            raise UsageError(
                f"A storage {self._noun} has no data on the host. Copy it to a device "
                f"{self._noun} with OpCopy, and read that after OpSyncLocal."
            )
        _exporting.interface = {
            "version": 3,
            "data": held.__array_interface__["data"],
            "shape": (self.size(),),
            "typestr": self._dtype.str,
            "descr": self._dtype,
        }
        try:
            view = np.asarray(self)
        finally:
            del _exporting.interface
        # The view holds the memory itself, so destroy() frees it only when no view is left.
        weakref.finalize(view, id, keeper).atexit = False
        return view

    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    def memory_type(self) -> MemoryTypes:
        return self._memory_type

    tensor_type = memory_type

    def data_type(self) -> DataTypes:
        return DATA_TYPES.get(self._dtype.name, DataTypes.custom)

    def __len__(self) -> int:
        return self.size()

    def __repr__(self) -> str:
        state = "destroyed" if self._destroyed else self._memory_type.name
        return f"<{type(self).__name__} {self._shape} {self._dtype}, {state}>"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        view = self.data().reshape(self._shape)
        if copy is False and dtype is not None and np.dtype(dtype) != self._dtype:
            raise UsageError(f"{self._dtype} cannot be seen as {np.dtype(dtype)} without a copy.")
        return view.astype(self._dtype if dtype is None else dtype, copy=bool(copy))

    @property
    def __array_interface__(self) -> dict[str, Any]:
        # Only this protocol makes an object the base of an array. It exists only inside data(),
        # so that every view is made there and none goes untracked.
        interface: dict[str, Any] = _exporting.interface
        return interface

    def _release(self) -> None:
        self._storage.release()


class Tensor(Memory):
    """A storage buffer. Make one with `Manager.tensor` or `Manager.tensor_t`."""

    _noun = "tensor"


class Image(Memory):
    """A 2D storage image. Make one with `Manager.image` or `Manager.image_t`."""

    _noun = "image"

    def __init__(
        self,
        context: Context,
        data: NDArray[Any],
        memory_type: MemoryTypes,
        width: int,
        height: int,
        num_channels: int,
    ) -> None:
        self.width = whole_number(width, "the width", least=1)
        self.height = whole_number(height, "the height", least=1)
        self.num_channels = whole_number(num_channels, "num_channels", least=1)
        adapter = context.device.adapter
        if self.num_channels not in (1, 2, 4):
            raise UsageError(
                f"Got {num_channels} channels, but a storage image has 1, 2 or 4. Pad RGB to RGBA."
            )
        if max(self.width, self.height) > adapter.limits.image_side:
            raise UsageError(
                f"The image is {width} by {height}, but {adapter.name} allows at most "
                f"{adapter.limits.image_side} a side. Split it, or use a tensor."
            )
        if data.size != (needed := self.width * self.height * self.num_channels):
            raise UsageError(
                f"Got {data.size} values for an image of {width} by {height} with {num_channels} "
                f"channels. Pass exactly {needed}."
            )
        number = {"f": "SFLOAT", "i": "SINT", "u": "UINT"}[data.dtype.kind]
        texel = Format(self.num_channels, 8 * data.itemsize, number)
        super().__init__(context, data, memory_type, (self.width, self.height, texel))


def memory_list(given: Iterable[Memory], what: str, least: int = 1) -> list[Memory]:
    """Check a list of tensors and images."""
    objects = listed(given, f"the objects of {what}")
    for index, item in enumerate(objects):
        if not isinstance(item, Memory):
            raise UsageError(
                f"Object {index} of {what} is a {type(item).__name__}, not a tensor or an image. "
                "Make one with Manager.tensor."
            )
    if len(objects) < least:
        raise UsageError(f"{what} got {len(objects)} objects. Pass at least {least}.")
    return objects
