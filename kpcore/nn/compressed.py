"""Gives a network with compressed tensors the float32 parameters that training needs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kpcore.nn.network import Network
from kpcore.onnx.operators.compressed import FIRST_FACTOR
from kpcore.onnx.operators.program import Program
from kpcore.onnx.operators.tensor import FLOAT, HALF


def half_parameters(network: Network) -> list[str]:
    """The compressed tensors that would be parameters if they were float32."""
    program = network.structure.source
    factors = {
        name
        for step in (program.steps if isinstance(program, Program) else ())
        for name in step.inputs[FIRST_FACTOR.get(step.op, len(step.inputs)) :]
    }
    halves = (name for name, own in network.structure.compressed.items() if own.dtype == HALF)
    return [name for name in halves if name not in factors]


def uncompressed(network: Network) -> Network:
    """With its float16 weights as parameters, and its quantised ones as constants."""
    structure, weights = network.structure, dict(network.weights)
    if not structure.compressed:
        return network
    arrays = {name: weights.pop(name) for name in structure.compressed}
    arrays |= {name: np.asarray(a, FLOAT) for name, a in arrays.items() if a.dtype == HALF}
    weights |= {name: arrays.pop(name) for name in half_parameters(network)}
    structure = replace(
        structure,
        constants={**structure.constants, **arrays},
        parameters={name: data.shape for name, data in weights.items()},
        compressed={},
    )
    return replace(network, structure=structure, weights=weights)
