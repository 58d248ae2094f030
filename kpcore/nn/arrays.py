"""A network's weights and scaling as arrays by name, for `get_weights` and `set_weights`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from kpcore import inputs
from kpcore.data.features import Features
from kpcore.errors import InputError
from kpcore.graph.value import Array
from kpcore.nn import scaling
from kpcore.nn.checks import chosen
from kpcore.nn.compressed import half_parameters, uncompressed
from kpcore.nn.network import STATISTICS, Network

LIMITS = "input.limits"


def arrays_of(network: Network) -> dict[str, Array]:
    network = uncompressed(network)
    found = {**network.weights, **network.structure.statistics}
    if limits := network.features.to_json()["limits"]:
        found[LIMITS] = np.array(limits, np.float64)
    return {name: data.copy() for name, data in found.items()}


def with_arrays(network: Network, given: Mapping[str, ArrayLike]) -> Network:
    if not isinstance(given, Mapping):
        raise InputError(f"weights is a {type(given).__name__}; give a dict of arrays.")
    if any(name in given for name in half_parameters(network)):
        network = uncompressed(network)
    structure, features, changed = network.structure, network.features, {}
    if any(name in STATISTICS for name in given):
        structure, features = scaling.scaled(structure), replace(features, limits={})
    settable = {n: own for n, own in structure.variables.items() if n not in structure.compressed}
    settable |= {name: network.weights[name].shape for name in half_parameters(network)}
    for name, data in given.items():
        if name == LIMITS:
            features = _with_limits(features, data, int(np.prod(structure.input_shape)))
            continue
        shape = chosen("A parameter's name", name, settable)
        changed[name] = inputs.as_tensor(data, f"The values of {name}").copy()
        if changed[name].shape != shape:
            raise InputError(f"{name} has shape {shape}, but {changed[name].shape} was given.")
    statistics = {name: changed.pop(name) for name in structure.statistics if name in changed}
    return replace(
        network,
        structure=structure.with_statistics(statistics),
        weights={**network.weights, **changed},
        features=features,
        samples=network.samples or None,
    )


def _with_limits(features: Features, data: ArrayLike, width: int) -> Features:
    table = inputs.as_finite(data, f"The values of {LIMITS}")
    try:
        limits = [[int(place), *rest] for place, *rest in table.tolist()]
        return Features.from_json(features.to_json() | {"limits": limits}, width)
    except (TypeError, ValueError) as error:
        raise InputError(f"{LIMITS} does not fit the model. Give what get_weights gave.") from error
