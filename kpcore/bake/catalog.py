"""The plans that the addon asks for by name, compiled now for one device and one size of work.

A plan file holds the same ones, compiled ahead for any device.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from kpcore.bake import network, policy
from kpcore.compiler.format import Plan
from kpcore.compiler.logistic.layout import output_count
from kpcore.compiler.logistic.training import compile_training
from kpcore.compiler.target import Target
from kpcore.linear import fit
from kpcore.nn import trainer
from kpcore.nn.model import Model
from kpcore.rl import updating
from kpcore.rl.policy import Policy


class Request(NamedTuple):
    """addons/kompute/executors/request.gd explains each field."""

    name: str
    file: Mapping[str, str]
    sizes: Mapping[str, int]
    programs: Sequence[str]
    budget_ms: float


class Order(NamedTuple):
    compile: Callable[[Target], Plan]
    seconds_saved: float
    """What a GPU should gain, which "auto" goes by."""


def order_for(request: Request, model: object) -> Order:
    if isinstance(model, Policy):
        settings, imitates = policy.settings_for(request.file), request.name == "imitate"
        sizes = settings.sizes(model._state.design, imitates)
        saved = updating.seconds_saved(model._state, sizes)
        return Order(partial(settings.compile, model._state.design, imitates), saved)
    return _for_network(request, model) if isinstance(model, Model) else _for_logistic(request)


def _for_network(request: Request, model: Model) -> Order:
    structure, sizes = model._network.structure, request.sizes
    recipe = network.recipe_for(request.name, request.file)
    saved = trainer.seconds_saved(structure, sizes["rows"], recipe.batch_size, sizes["epochs"])
    settings: dict[str, Any] = {"programs": request.programs, "weighted": bool(sizes["weighted"])}
    return Order(partial(recipe.compile, structure, capacity=sizes["capacity"], **settings), saved)


def _for_logistic(request: Request) -> Order:
    solver = request.name.split()[1]
    rows, features, classes = (request.sizes[name] for name in ("rows", "features", "classes"))
    shape, seconds = (output_count(classes), features), request.budget_ms / 4000
    settings: dict[str, Any] = {"solver": solver, "weighted": bool(request.sizes["weighted"])}
    return Order(
        partial(compile_training, rows, features, classes, dispatch_seconds=seconds, **settings),
        fit.seconds_saved(rows, shape, solver, request.sizes["iterations"]),
    )
