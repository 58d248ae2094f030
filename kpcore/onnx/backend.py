"""ONNX's backend interface. The device "CPU" is numpy, and "VULKAN" or "VULKAN:N" is a GPU.

Give this module itself to `onnx.backend.test.BackendTest`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, helper
from onnx.backend.base import BackendRep, namedtupledict

from kpcore.errors import InputError, KomputeError, ModelFileError
from kpcore.nn.model import Model, model_of
from kpcore.onnx.operators.table import NEWEST_OPSET
from kpcore.onnx.reading import translate
from kpcore.runtime import backends

__all__ = ["Prepared", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class Prepared(BackendRep):
    def __init__(self, model: Model, outputs: Sequence[str] = ()) -> None:
        """`outputs` has the file's order, which a classifier's own is not."""
        self.model = model
        self._outputs = list(outputs) or [port.name for port in model.outputs]

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """From a dict, a list in the model's order, or one array. Index the result either way."""
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [port.name for port in self.model.inputs]
            if len(arrays) > len(names):
                raise InputError(f"There are {len(arrays)} inputs, but the model takes {names}.")
            inputs = dict(zip(names, arrays, strict=False))
        found, names = self.model.run(inputs), self._outputs
        return tuple.__new__(namedtupledict("Outputs", names), [found[name] for name in names])


def prepare(model: ModelProto, device: str = "CPU", **options: Any) -> Prepared:
    """Raises a ModelFileError that names all that is unsupported."""
    if not isinstance(model, ModelProto):
        raise InputError(f"model is {model!r:.80}; give what onnx.load returns.")
    imported = model_of(translate(model, "The model", None), _device(device))
    return Prepared(imported, [item.name for item in model.graph.output])


def run_model(model: ModelProto, inputs: Any, device: str = "CPU", **options: Any) -> Any:
    return prepare(model, device).run(inputs)


def run_node(
    node: NodeProto,
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: object = None,
    **options: Any,
) -> Any:
    """The option `opset_version` is the newest by default."""
    arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
    given = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = options.get("opset_version", min(onnx.defs.onnx_opset_version(), NEWEST_OPSET))
    graph = helper.make_graph([node], "node", given, results)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    return run_model(model, arrays, device)


def is_compatible(model: ModelProto, device: str = "CPU", **options: Any) -> bool:
    try:
        translate(model, "The model", None)
    except ModelFileError:
        return False
    return supports_device(device)


def supports_device(device: str) -> bool:
    try:
        backends.choose(_device(device), 0.0)
    except KomputeError:
        return False
    return True


def _device(name: str) -> str:
    if not isinstance(name, str) or name.upper().partition(":")[0] not in ("CPU", "VULKAN"):
        raise InputError(f'device is {name!r}; use "CPU", "VULKAN" or "VULKAN:N".')
    return name.lower().replace("cpu:0", "cpu")
