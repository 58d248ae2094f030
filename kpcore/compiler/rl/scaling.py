"""How the statistics of observations and returns follow the data, as ordinary operators.

Each function gives the tensors that change. When statistics move, the layer next to them moves the
other way, so that the actor and the critic go on giving what they gave.
"""

from __future__ import annotations

import math

from kpcore.compiler.rl.design import MOST_DEVIATIONS, Design
from kpcore.compiler.rl.encoders import Convolutions, Tensors
from kpcore.compiler.rl.observations import one_hot
from kpcore.graph.functions import clipped, where
from kpcore.graph.statistics import STRAY_DISTANCE, Moments, typical_size
from kpcore.graph.value import Value, apply

SETTLED_COUNT = 256
"""Statistics of fewer rows are a guess, and are replaced with no regard to what rests on them."""
FARTHEST_MOVE = 8.0
"""One batch counts as at most this many deviations off, or wide. So a batch that is all strays does
little, while a lasting change is caught up with in a few updates."""
LEAST_GROWTH = 1.1
"""An observation's weights can grow by this factor in an update, however large they are."""
PIXEL_RANGE = 3.0
"""A typical image spans this many deviations, from its lowest value to its highest."""


def follow_observations(
    design: Design, old: Tensors, stored: Value, live: Value, memory: float
) -> dict[str, Value]:
    """Add these observations to the statistics, in which the past weighs at most `memory` rows.

    A body's first layer is not known, so it is left to follow the statistics by learning.
    """
    (plain, packed), changed = design.stored_parts(stored), dict[str, Value]()
    if plain:
        vector = one_hot(design.observations, plain)
        seen = Moments.without_strays(vector, live, _spread(old, "input"))
        changed, growth, shift = _follow(old, "input", seen, memory)
        layers = ("actor_1", "critic_1", *["memory_input"] * bool(design.memory))
        for layer in () if design.vector_body else layers:
            changed |= _countered_dense(old, layer, growth, shift)
    for image, own in zip(design.images, packed, strict=True):
        means, low, high = image.summary(own)
        seen = Moments.without_strays(means, live, _spread(old, image.name))
        # The variance of the pixels would make too much of a small thing on a plain background.
        within = Moments.without_strays(high - low, live, _spread(old, image.name))
        square = (within.variance + within.mean * within.mean) * PIXEL_RANGE**-2
        seen = seen._replace(variance=seen.variance + square)
        named, growth, shift = _follow(old, image.name, seen, memory)
        changed |= named
        if isinstance(encoder := design.encoders[image], Convolutions):
            changed |= _countered_convolution(old, encoder, growth, shift)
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


def _follow(
    old: Tensors, subject: str, seen: Moments, memory: float
) -> tuple[dict[str, Value], Value, Value]:
    """The new statistics, and the growth and the shift that lead from new units back to the old."""
    past, spread = _past(old, subject, memory), _spread(old, subject)
    count = past.count + seen.count
    past = past._replace(count=apply("mask", past.count, old[f"{subject}.scale"]))
    is_settled = apply("greater", past.count, SETTLED_COUNT - 1)
    has_scale = is_settled * (1.0 - past.is_constant())
    reach = FARTHEST_MOVE * spread
    new = Moments(
        seen.count,
        where(has_scale, clipped(seen.mean, past.mean - reach, past.mean + reach), seen.mean),
        where(has_scale, apply("minimum", seen.variance, reach * reach), seen.variance),
    ).after(past)
    # An observation that is at rest for now, such as a rare flag, keeps the range that it had.
    least = apply("mask", past.variance, seen.is_constant() * has_scale)
    named = _named(subject, Moments(count, new.mean, apply("maximum", new.variance, least)))
    scale = named[f"{subject}.scale"]
    growth = where(has_scale, 1.0 / (spread * scale), 1.0)
    return named, growth, apply("mask", (new.mean - past.mean) * scale, is_settled)


def _spread(old: Tensors, subject: str) -> Value:
    """A scale of 0 marks an observation that was added to a trained policy, and has no past."""
    scale = old[f"{subject}.scale"]
    return 1.0 / (scale + apply("equal", scale, 0.0))


def _countered_dense(old: Tensors, layer: str, growth: Value, shift: Value) -> dict[str, Value]:
    """The vector is the first of the layer's inputs."""
    whole, count = old[f"{layer}.weight"], growth.size
    weight = apply("slice", whole, axis=0, start=0, stop=count)
    weight = weight * _limited(growth, weight, first_size=1 / math.sqrt(whole.shape[0]))
    bias = old[f"{layer}.bias"] + (shift @ weight).reshape(-1)
    if count < whole.shape[0]:
        rest = apply("slice", whole, axis=0, start=count, stop=whole.shape[0])
        weight = apply("concatenate", weight, rest, axis=0)
    return {f"{layer}.weight": weight, f"{layer}.bias": bias}


def _countered_convolution(
    old: Tensors, encoder: Convolutions, growth: Value, shift: Value
) -> dict[str, Value]:
    """It is exact but at an image's edges, where the padding stands for the new mean."""
    layer = f"{encoder.image.name}.conv_1"
    weight = old[f"{layer}.weight"]
    first_size = encoder.gain / math.sqrt(math.prod(weight.shape[1:]))
    by_channel = weight.transpose(1, 0, 2, 3).reshape(growth.size, -1)
    weight = weight * _limited(growth, by_channel, first_size).reshape(1, -1, 1, 1)
    bias = old[f"{layer}.bias"] + (weight * shift.reshape(1, -1, 1, 1)).sum(1, 2, 3).reshape(-1)
    return {f"{layer}.weight": weight, f"{layer}.bias": bias}


def _limited(growth: Value, weight: Value, first_size: float) -> Value:
    """For each row of weights, the factor by which it grows.

    Observations are clipped, so one that outgrew its range never had its full effect. With weights
    that kept up without limit it would saturate the layer, which could then learn nothing more.
    """
    size = apply("sqrt", (weight * weight).mean(1)) + 1e-30
    most = apply("maximum", MOST_DEVIATIONS * first_size / size, LEAST_GROWTH)
    return apply("minimum", growth.reshape(-1, 1), most)


def _past(old: Tensors, subject: str, memory: float) -> Moments:
    past = Moments(*(old[f"{subject}.{name}"] for name in Moments._fields))
    return past._replace(count=apply("minimum", past.count, memory))


def _named(subject: str, moments: Moments) -> dict[str, Value]:
    values = moments._asdict() | {"scale": moments.scale()}
    return {f"{subject}.{name}": value for name, value in values.items()}
