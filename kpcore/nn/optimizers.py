"""Optimisers and rate schedules. They only describe: the trainer holds the state."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from kpcore import inputs
from kpcore.errors import InputError
from kpcore.nn.checks import as_fraction, as_whole


def _any_amount(name: str, value: object) -> float:
    return inputs.as_amount(name, value, zero_allowed=True)


def _as_rate(name: str, value: object) -> object:
    return value if isinstance(value, CosineDecay | StepDecay) else inputs.as_amount(name, value)


def _as_factor(name: str, value: object) -> float:
    if (factor := inputs.as_amount(name, value)) > 1:
        raise InputError(f"{name} is {value!r}; use a number above 0 and at most 1.")
    return factor


_CHECKS: dict[str, Callable[[str, object], object]] = {
    "learning_rate": _as_rate,
    "rate": inputs.as_amount,
    "epsilon": inputs.as_amount,
    "factor": _as_factor,
    "steps": inputs.as_count,
    "every": inputs.as_count,
    "warmup": as_whole,
    "final": _any_amount,
    "weight_decay": _any_amount,
    "momentum": as_fraction,
    "beta1": as_fraction,
    "beta2": as_fraction,
}


@dataclass(frozen=True)
class _Checked:
    def __post_init__(self) -> None:
        for name in (item.name for item in fields(self)):
            object.__setattr__(self, name, _CHECKS[name](name, getattr(self, name)))


@dataclass(frozen=True)
class CosineDecay(_Checked):
    """Rises to `rate` over `warmup` steps, falls to `final` over `steps` more, and stays there."""

    rate: float
    steps: int
    warmup: int = 0
    final: float = 0.0


@dataclass(frozen=True)
class StepDecay(_Checked):
    """Rises to `rate` over `warmup` steps, and then shrinks by `factor` each `every` steps."""

    rate: float
    every: int
    factor: float = 0.1
    warmup: int = 0


Rate = float | CosineDecay | StepDecay


@dataclass(frozen=True)
class SGD(_Checked):
    learning_rate: Rate = 0.01
    momentum: float = 0.0
    weight_decay: float = 0.0


@dataclass(frozen=True)
class Adam(_Checked):
    """`weight_decay` joins the gradient, as an L2 penalty."""

    learning_rate: Rate = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0.0
    _decay_setting: ClassVar[str] = "penalty"


@dataclass(frozen=True)
class AdamW(Adam):
    """`weight_decay` shrinks the weights directly."""

    weight_decay: float = 0.01
    _decay_setting: ClassVar[str] = "shrinkage"


Optimizer = SGD | Adam
_KINDS = {kind.__name__: kind for kind in (SGD, Adam, AdamW, CosineDecay, StepDecay)}


def control_settings(optimizer: Optimizer) -> dict[str, float]:
    """Its fields of the plan's control buffer."""
    rate, found = optimizer.learning_rate, dict[str, float]()
    if isinstance(rate, CosineDecay):
        found |= {"cosine_steps": rate.steps, "final_rate": rate.final}
    elif isinstance(rate, StepDecay):
        found |= {"decay_every": rate.every, "decay_factor": rate.factor}
    if isinstance(rate, CosineDecay | StepDecay):
        found |= {"rate": rate.rate, "warmup": rate.warmup}
    else:
        found["rate"] = rate
    if isinstance(optimizer, SGD):
        return found | {"momentum": optimizer.momentum, "penalty": optimizer.weight_decay}
    return found | {
        "first_gain": 1 - optimizer.beta1,
        "second_gain": 1 - optimizer.beta2,
        "epsilon": optimizer.epsilon,
        optimizer._decay_setting: optimizer.weight_decay,
    }


def to_json(item: object) -> Any:
    if not isinstance(item, _Checked):
        return item
    return {"kind": type(item).__name__} | {key: to_json(own) for key, own in vars(item).items()}


def from_json(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    return _KINDS[data["kind"]](**{key: from_json(data[key]) for key in data.keys() - {"kind"}})
