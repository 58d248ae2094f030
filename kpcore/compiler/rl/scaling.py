"""How the statistics of observations and returns follow the data, as ordinary operators.

Each function gives the tensors that change. When statistics move, the layer next to them moves the
other way, so that the actor and the critic go on giving what they gave.
"""

from __future__ import annotations

import math

from kpcore.compiler.rl.design import MOST_DEVIATIONS, Design, Tensors
from kpcore.compiler.rl.heads import clipped
from kpcore.graph.statistics import STRAY_DISTANCE, Moments, typical_size, where
from kpcore.graph.value import Value, apply

SETTLED_COUNT = 256
"""Statistics of fewer rows are a guess, and are replaced with no regard to what rests on them."""
FARTHEST_MOVE = 8.0
"""One batch counts as at most this many deviations off, or wide. So a batch that is all strays does
little, while a lasting change is caught up with in a few updates."""
LEAST_GROWTH = 1.1
"""An observation's weights can grow by this factor in an update, however large they are."""


def follow_observations(
    design: Design, old: Tensors, rows: Value, live: Value, memory: float
) -> dict[str, Value]:
    """Add these rows to the statistics, in which the past weighs at most `memory` rows."""
    past = _past(old, "input", memory)
    is_settled = apply("greater", past.count, SETTLED_COUNT - 1)
    has_scale = is_settled * (1.0 - past.is_constant())
    seen = Moments.without_strays(rows, live, 1.0 / old["input.scale"])
    reach = FARTHEST_MOVE / old["input.scale"]
    new = Moments(
        seen.count,
        where(has_scale, clipped(seen.mean, past.mean - reach, past.mean + reach), seen.mean),
        where(has_scale, apply("minimum", seen.variance, reach * reach), seen.variance),
    ).after(past)
    # An observation that is at rest for now, such as a rare flag, keeps the range that it had.
    least = apply("mask", past.variance, seen.is_constant() * has_scale)
    new = new._replace(variance=apply("maximum", new.variance, least))

    changed = _named("input", new)
    growth = where(has_scale, old["input.scale"] / changed["input.scale"], 1.0).reshape(-1, 1)
    shift = apply("mask", (new.mean - past.mean) * changed["input.scale"], is_settled)
    for layer in ("actor_1", "critic_1"):
        weight = old[f"{layer}.weight"]
        weight = weight * apply("minimum", growth, _most_growth(design, weight))
        changed[f"{layer}.weight"] = weight
        changed[f"{layer}.bias"] = old[f"{layer}.bias"] + (shift @ weight).reshape(-1)
    return changed


def follow_returns(
    design: Design, old: Tensors, returns: Value, live: Value, memory: float
) -> dict[str, Value]:
    """The same for the returns, which the critic's last layer gives in standard units."""
    past = _past(old, "return", memory)
    new = Moments.of(returns, live).after(past)
    changed, layer = _named("return", new), f"critic_{len(design.hidden) + 1}"
    has_scale = apply("greater", past.count, SETTLED_COUNT - 1) * (1.0 - past.is_constant())
    has_scale = has_scale * (1.0 - new.is_constant())
    factor = where(has_scale, changed["return.scale"] / old["return.scale"], 1.0)
    shift = apply("mask", (past.mean - new.mean) * changed["return.scale"], has_scale)
    changed[f"{layer}.weight"] = old[f"{layer}.weight"] * factor
    changed[f"{layer}.bias"] = (old[f"{layer}.bias"] * factor + shift).reshape(-1)
    return changed


def bounded_rewards(old: Tensors, rewards: Value, live: Value) -> Value:
    """Cut a reward down if it is far beyond both the other rewards and the spread of the returns.

    If it keeps coming, that spread grows until it counts in full.
    """
    typical = typical_size(apply("abs", rewards), live, 1.0 / old["return.scale"])
    limit = STRAY_DISTANCE * apply("maximum", typical, apply("sqrt", old["return.variance"]))
    return clipped(rewards, -limit, limit)


def _most_growth(design: Design, weight: Value) -> Value:
    """For each observation, the factor by which its weights may grow.

    Observations are clipped, so one that outgrew its range never had its full effect. With weights
    that kept up without limit it would saturate the layer, which could then learn nothing more.
    """
    size = apply("sqrt", (weight * weight).mean(1)) + 1e-30
    first_size = 1 / math.sqrt(design.inputs)
    return apply("maximum", MOST_DEVIATIONS * first_size / size, LEAST_GROWTH)


def _past(old: Tensors, subject: str, memory: float) -> Moments:
    past = Moments(*(old[f"{subject}.{name}"] for name in Moments._fields))
    return past._replace(count=apply("minimum", past.count, memory))


def _named(subject: str, moments: Moments) -> dict[str, Value]:
    values = moments._asdict() | {"scale": moments.scale()}
    return {f"{subject}.{name}": value for name, value in values.items()}
