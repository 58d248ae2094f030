"""Bakes the plans that the player asks for."""

from __future__ import annotations

from typing import Any

from kpcore.bake import bake, bake_again

from . import brain, layers


def plans(_handle: int, request: dict[str, str], source: dict[str, Any]) -> memoryview:
    """`source` is a node's, if the request is about a model."""
    build = brain.build if "observations" in source else layers.build
    model = bytes(layers.content_of(build(source, "cpu"))) if source else b""
    return memoryview(bake(request, model))


def again(_handle: int, content: Any, path: str) -> memoryview:
    return memoryview(bake_again(content.tobytes(), path))


OPERATIONS = {"plans": plans, "again": again}
