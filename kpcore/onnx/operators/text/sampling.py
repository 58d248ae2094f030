"""Draws a token from the likeliest few, with no sorting and no running total.

Both the k-th largest logit and the token that a random number falls on are found by `_search`,
which is a few sums over the vocabulary.
"""

from __future__ import annotations

import math

import numpy as np

from kpcore.onnx.operators.tensor import INDEX
from kpcore.onnx.operators.text.wrapper import Wrapper

TEMPERATURE, TOP_K, RANDOM = SETTINGS = "%temperature", "%top_k", "%random"
"""A temperature of 0 takes the likeliest token. The random number is from 0 to 1."""
_GRID = 16
_TOP_K_ROUNDS = 5
_NEGLIGIBLE = 32.0
"""A token that is e to this power less likely than the best is never drawn."""
_MARGIN = 1e-6
"""Sums that are taken in different orders differ by less than this share."""


def add_draw(wrapper: Wrapper, logits: str, output: str) -> None:
    """`logits` is one row. The output is the token, or -1 if they hold a NaN."""
    step = wrapper.step
    gaps = step("Sub", logits, step("ReduceMax", logits))
    reach = step("Mul", TEMPERATURE, _NEGLIGIBLE)
    span = step("Min", reach, step("Neg", step("ReduceMin", gaps)))
    least = _search(wrapper, gaps, 1.0, TOP_K, step("Neg", span), span, _TOP_K_ROUNDS)
    odds = step("Exp", step("Div", gaps, step("Max", TEMPERATURE, 1e-20)))
    odds = step("Mul", odds, _at_least(wrapper, gaps, step("Min", least, 0.0)))
    total = step("ReduceSum", odds)

    zero, one = (wrapper.constant(number, INDEX) for number in (0, 1))
    tokens = wrapper.cast(step("Range", zero, wrapper.length(logits, 1), one))
    wanted = step("Mul", total, step("Min", step("Max", RANDOM, _MARGIN), 1 - _MARGIN))
    rounds = max(1, math.ceil(math.log(wrapper.limits.vocabulary, _GRID)))
    token = _search(wrapper, tokens, odds, wanted, 0.0, float(_GRID**rounds), rounds)
    step("Reshape", step("Where", step("IsNaN", total), -1.0, token), one, output=output)


def _search(
    wrapper: Wrapper,
    values: str,
    weights: str | float,
    wanted: str,
    low: str | float,
    span: str | float,
    rounds: int,
) -> str:
    """The highest threshold at which the values that reach it still weigh as much as is wanted.

    Each round tries a grid of thresholds from `low` up, and goes on within one of its cells.
    """
    step, grid = wrapper.step, wrapper.constant(np.arange(1, _GRID)[:, None])
    for index in range(rounds):
        cell = step("Mul", span, float(_GRID) ** -(index + 1))
        reaching = _at_least(wrapper, values, step("Add", low, step("Mul", grid, cell)))
        weighed = step("ReduceSum", step("Mul", reaching, weights), axes=(1,))
        passed = step("ReduceSum", _at_least(wrapper, weighed, wanted))
        low = step("Add", low, step("Mul", passed, cell))
    return str(low)


def _at_least(wrapper: Wrapper, values: str, threshold: str) -> str:
    return wrapper.cast(wrapper.step("Not", wrapper.step("Less", values, threshold)))
