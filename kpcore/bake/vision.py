"""The kernels between textures and tensors. Only Godot has the textures, so they are in no plan."""

from __future__ import annotations

import numpy as np

from kpcore.bake.file import Baked
from kpcore.bake.plans import fields_of
from kpcore.compiler.format import Dispatch

GROUP = 128
_WHOLE = (
    *("width", "height", "first", "count", "offset", "pixel_pitch", "channel_pitch", "channels"),
    *("is_reversed", "is_linear", "is_source_linear", "padding"),
)
SETTINGS = np.dtype(
    [
        *((name, "<u4") for name in _WHOLE),
        *((name, "<f4", 4) for name in ("region", "gain", "shift")),
    ]
)
"""The push constants of shaders/vision/picture.glsl."""


def add_vision(baked: Baked) -> None:
    for kernel in ("vision/locate", "vision/paint", "vision/sample"):
        baked.blobs[f"kernel/{kernel}"] = Dispatch(kernel, "", (), (), (1, 1, 1), {}).spirv
    baked.facts["vision"] = {
        "group": GROUP,
        "settings": fields_of(SETTINGS),
        "settings_bytes": SETTINGS.itemsize,
    }
