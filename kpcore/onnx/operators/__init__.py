"""ONNX's operators, lowered onto the operator table. Nothing here needs the onnx package.

Importing a module of converters enters them in `table.CONVERTERS`.
"""

from kpcore.onnx.operators import (
    activations,
    arithmetic,
    attention,
    boxes,
    compressed,
    convolution,
    fused,
    grids,
    indexing,
    loops,
    normalization,
    pooling,
    products,
    quantized,
    recurrent,
    reductions,
    resizing,
    sampling,
    shapes,
    spectra,
    tabular,
    trees,
)

__all__ = [
    "activations",
    "arithmetic",
    "attention",
    "boxes",
    "compressed",
    "convolution",
    "fused",
    "grids",
    "indexing",
    "loops",
    "normalization",
    "pooling",
    "products",
    "quantized",
    "recurrent",
    "reductions",
    "resizing",
    "sampling",
    "shapes",
    "spectra",
    "tabular",
    "trees",
]
