"""ONNX's operators, lowered onto the operator table. Nothing here needs the onnx package.

Importing a module of converters enters them in `table.CONVERTERS`.
"""

from kpcore.onnx.operators import (
    activations,
    arithmetic,
    convolution,
    indexing,
    loops,
    normalization,
    pooling,
    products,
    recurrent,
    reductions,
    resizing,
    sampling,
    shapes,
)

__all__ = [
    "activations",
    "arithmetic",
    "convolution",
    "indexing",
    "loops",
    "normalization",
    "pooling",
    "products",
    "recurrent",
    "reductions",
    "resizing",
    "sampling",
    "shapes",
]
