"""The `.kpplan` container: a manifest and named blobs, compressed, with a version and a digest.

docs/formats.md specifies it, and addons/kompute/executors/baked/plan_file.gd reads it.
"""

from __future__ import annotations

import hashlib
import json
import struct
import zlib
from dataclasses import dataclass, field
from typing import Any

from kpcore.bake import checks
from kpcore.errors import ModelFileError
from kpcore.graph.lengths import to_json
from kpcore.version import __version__

MAGIC = b"KPPLAN\r\n"
VERSION = 4
"""Raise it, here and in plan_file.gd, whenever the addon could misread an older file."""
_HEADER = struct.Struct("<8sII32s")


@dataclass
class Baked:
    request: dict[str, str]
    """What was asked for, which is enough to bake it again."""
    blobs: dict[str, bytes] = field(default_factory=dict)
    plans: list[dict[str, Any]] = field(default_factory=list)
    """An entry for each plan, with its `key`, `name`, `sizes` and `needs`.

    The first that is large enough for a call, and that the device can run, is the best.
    """
    problems: dict[str, str] = field(default_factory=dict)
    """Why there is no plan of these names."""
    _names: dict[bytes, str] = field(default_factory=dict)

    def add_blob(self, data: bytes) -> str:
        """Store bytes once, however many plans have them, and give their name."""
        name = self._names.setdefault(data, str(len(self._names)))
        self.blobs[name] = data
        return name

    def to_bytes(self) -> bytes:
        places, offset = {}, 0
        for name, blob in self.blobs.items():
            places[name] = offset, len(blob)
            offset += len(blob)
        contents = {"plans": self.plans, "problems": self.problems, "blobs": places}
        manifest = as_json({"kpcore": __version__, "request": self.request} | contents)
        body = b"".join([len(manifest).to_bytes(4, "little"), manifest, *self.blobs.values()])
        packed = zlib.compress(body, 9)
        return _HEADER.pack(MAGIC, VERSION, len(body), hashlib.sha256(packed).digest()) + packed

    @classmethod
    def from_bytes(cls, content: bytes, name: str, *, any_version: bool = False) -> Baked:
        """Every version has the same envelope, so even a stale file can say what it came from."""
        if not content.startswith(MAGIC) or len(content) < _HEADER.size:
            raise ModelFileError(f"{name} is not a baked plan. Make one with `kpcore bake`.")
        _, version, size, digest = _HEADER.unpack_from(content)
        if version != VERSION and not any_version:
            raise ModelFileError(
                f"{name} has plan format {version}, and this kpcore reads format {VERSION}. "
                "Bake it again."
            )
        packed = content[_HEADER.size :]
        with checks.reading(name):
            if hashlib.sha256(packed).digest() != digest:
                raise ValueError("it does not match its checksum")
            body = checks.inflated(packed, size)
            start = 4 + int.from_bytes(body[:4], "little")
            manifest = json.loads(body[4:start])
            places = manifest["blobs"].values()
            if sum(length for _, length in places) > size or min(map(min, places), default=0) < 0:
                raise ValueError("its parts overlap")
            blobs = {
                key: body[start + offset : start + offset + length]
                for key, (offset, length) in manifest["blobs"].items()
            }
            if not all(isinstance(value, str) for value in manifest["request"].values()):
                raise ValueError("its request is not all strings")
            if version != VERSION:
                return cls(manifest["request"], blobs)
            return cls(manifest["request"], blobs, manifest["plans"], dict(manifest["problems"]))


def as_json(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":"), allow_nan=False, default=to_json).encode()
