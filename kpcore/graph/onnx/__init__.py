"""ONNX's operators, lowered onto the operator table. Nothing here needs the onnx package.

Importing a module of converters enters them in `table.CONVERTERS`.
"""

from kpcore.graph.onnx import (
    activations,
    arithmetic,
    indexing,
    normalization,
    products,
    recurrent,
    reductions,
    resizing,
    sampling,
    shapes,
    windows,
)

__all__ = [
    "activations",
    "arithmetic",
    "indexing",
    "normalization",
    "products",
    "recurrent",
    "reductions",
    "resizing",
    "sampling",
    "shapes",
    "windows",
]
