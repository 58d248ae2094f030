"""Bakes the plans that the player asks for."""

from __future__ import annotations

from typing import Any

from kpcore.bake import bake, bake_again

from . import layers


def plans(_handle: int, request: dict[str, str], source: dict[str, Any]) -> memoryview:
    """`source` is a KomputeModel's, if the request is about a network."""
    model = bytes(layers.content_of(layers.build(source, "cpu"))) if source else b""
    return memoryview(bake(request, model))


def again(_handle: int, content: Any, path: str) -> memoryview:
    return memoryview(bake_again(content.tobytes(), path))


OPERATIONS = {"plans": plans, "again": again}
