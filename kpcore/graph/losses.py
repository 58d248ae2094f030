"""Losses as ordinary operators. Each maps (rows, outputs) and the targets to (rows, 1)."""

from __future__ import annotations

from collections.abc import Callable

from kpcore.graph.movement import one_hot
from kpcore.graph.value import Value, apply


def _mse(outputs: Value, targets: Value) -> Value:
    error = outputs - targets
    return (error * error).mean(1)


def _huber(outputs: Value, targets: Value) -> Value:
    distance = apply("abs", outputs - targets)
    near = apply("minimum", distance, 1.0)
    return (near * (distance - 0.5 * near)).mean(1)


def _bce(logits: Value, targets: Value) -> Value:
    return (apply("softplus", logits) - logits * targets).mean(1)


def _cross_entropy(logits: Value, labels: Value) -> Value:
    shifted = logits - apply("stop_gradient", apply("max", logits, axes=(1,)))
    chosen = (shifted * one_hot(labels, logits.shape[1])).sum(1)
    return apply("log", apply("exp", shifted).sum(1)) - chosen


LOSSES: dict[str, Callable[[Value, Value], Value]] = {
    "mse": _mse,
    "huber": _huber,
    "bce": _bce,
    "cross_entropy": _cross_entropy,
}
