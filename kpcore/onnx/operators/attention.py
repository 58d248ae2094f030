"""ONNX Runtime's attention and rotary embedding, as published language models use them.

Within this file, queries, keys and values have the shape (batch, heads, tokens, width).
"""

from __future__ import annotations

import math
from typing import Literal

from kpcore.errors import InputError
from kpcore.graph.lengths import agree
from kpcore.onnx.operators.arithmetic import cast
from kpcore.onnx.operators.products import matmul
from kpcore.onnx.operators.table import call, converts
from kpcore.onnx.operators.tensor import (
    FLOAT,
    INDEX,
    Tensor,
    ints,
    join,
    op,
    padded,
    places,
    where,
)

UNSEEN = -3e38
"""The score of a key that a query may not see. Minus infinity would give NaN if it sees none."""


def _split_heads(x: Tensor, heads: int) -> Tensor:
    if x.rank == 4:
        return x
    batch, tokens, width = x.shape
    return x.reshape(batch, tokens, heads, width // heads).transpose(0, 2, 1, 3)


def _joined_heads(x: Tensor) -> Tensor:
    batch, heads, tokens, width = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, tokens, heads * width)


def _rotated(x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, interleaved: int) -> Tensor:
    """Turns pairs of numbers by each token's angles. `positions` is (batch or 1, tokens)."""
    half, at = cos.shape[1], positions.reshape(positions.shape[0], 1, positions.shape[1])
    if 2 * half > x.shape[3]:
        raise InputError(f"It turns {2 * half} numbers, but a head has {x.shape[3]}.")
    cos, sin = call("Gather", cos, at), call("Gather", sin, at)
    if interleaved:
        a, b = x.slice(3, 0, 2 * half, 2), x.slice(3, 1, 2 * half, 2)
    else:
        a, b = x.slice(3, 0, half), x.slice(3, half, 2 * half)
    parts = [a * cos - b * sin, b * cos + a * sin]
    if interleaved:
        pairs = join([part.reshape(*part.shape, 1) for part in parts], 4)
        parts = [pairs.reshape(*x.shape[:3], 2 * half)]
    return join([*parts, x.slice(3, 2 * half, x.shape[3])] if 2 * half < x.shape[3] else parts, 3)


def _scores(query: Tensor, key: Tensor, scale: float) -> Tensor:
    scores = _grouped_product(query, key.transpose(0, 1, 3, 2))
    return scores.retyped(FLOAT) * (scale or 1 / math.sqrt(query.shape[3]))


def _attended(scores: Tensor, value: Tensor) -> Tensor:
    shares = call("Softmax", scores, version=13)
    return _joined_heads(_grouped_product(shares, value)).retyped(value.dtype)


def _grouped_product(a: Tensor, b: Tensor) -> Tensor:
    """Each head of `b` serves several neighbouring heads of `a`."""
    (batch, heads, tokens, depth), groups = a.shape, b.shape[1]
    y = matmul(a.reshape(batch, groups, heads // groups * tokens, depth), b)
    return y.reshape(batch, heads, tokens, b.shape[3])


@converts("com.microsoft.RotaryEmbedding")
def _rotary(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    /,
    *,
    interleaved: int = 0,
    is_packed_batching: Literal[0] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    if scale != 1:
        raise InputError(f"Its scale is {scale}, which ONNX Runtime does not define. Use 1.")
    if rotary_embedding_dim:
        cos, sin = (table.slice(1, 0, rotary_embedding_dim // 2) for table in (cos, sin))
    heads = _split_heads(x, num_heads or x.shape[-1] // (2 * cos.shape[1]))
    if positions.rank < 2:
        positions = positions.reshape(1, 1) + places(heads.shape[2])
    y = _rotated(heads, positions, cos, sin, interleaved)
    return y if x.rank == 4 else _joined_heads(y)


@converts("com.microsoft.MultiHeadAttention")
def _multi_head(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    kept: Tensor | None = None,
    score_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    /,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Tensor]:
    if bias:
        width = query.shape[2]
        query = query + bias.slice(0, 0, width)
        if key.rank == 3:
            key = key + bias.slice(0, width, 2 * width)
            value = value + bias.slice(0, 2 * width, bias.size)
    query, key, value = (_split_heads(x, num_heads) for x in (query, key, value))
    past = past_key.shape[2] if past_key else 0
    if past_key and past_value:
        key, value = join([past_key, key], 2), join([past_value, value], 2)
    scores, columns = _scores(query, key, scale), places(key.shape[2])
    scores = scores + cast(score_bias, FLOAT) if score_bias else scores
    if kept:
        batch, *rest = kept.shape
        if not agree(batch, query.shape[0]):
            raise InputError("Its mask must have a length or a row for each sequence.")
        seen = kept > 0 if rest else columns < cast(kept, INDEX).reshape(batch, 1)
        seen = seen.reshape(batch, *(1,) * (4 - seen.rank), *seen.shape[1:])
        scores = where(seen, scores, scores + mask_filter_value)
    if unidirectional and query.shape[2] != 1:
        rows = op("add", places(query.shape[2], 0, 2), past, bounded=True)
        scores = where(columns > rows, UNSEEN, scores)
    return [_attended(scores, value), key, value]


@converts("com.microsoft.GroupQueryAttention")
def _group_query(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last: Tensor,
    total: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    score_bias: Tensor | None = None,
    /,
    *,
    num_heads: int,
    kv_num_heads: int,
    do_rotary: int = 0,
    local_window_size: int = -1,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: Literal[-1, 0] = 0,
    softcap: float = 0.0,
) -> list[Tensor]:
    """`last` is the position of each sequence's last token, and `total` the longest's length."""
    if key and value:
        query = _split_heads(query, num_heads)
        key, value = _split_heads(key, kv_num_heads), _split_heads(value, kv_num_heads)
    else:
        packed, edge = _split_heads(query, num_heads + 2 * kv_num_heads), num_heads + kv_num_heads
        query, key = packed.slice(1, 0, num_heads), packed.slice(1, num_heads, edge)
        value = packed.slice(1, edge, packed.shape[1])
    batch, _, tokens, _ = query.shape
    last = cast(last, INDEX).reshape(batch, 1)
    start = op("maximum", op("subtract", last, tokens - 1, bounded=True), 0)
    own = op("add", start, places(tokens), bounded=True)
    if do_rotary:
        if not (cos and sin):
            raise InputError("It lacks the cosines and sines of its rotary embedding.")
        query, key = (
            _rotated(x, positions or own, cos, sin, rotary_interleaved) for x in (query, key)
        )
    key, value = (
        _cached(past, new, start, *ints(total))
        for past, new in ((past_key, key), (past_value, value))
    )
    scores = _scores(query, key, scale)
    scores = op("tanh", scores * (1 / softcap)) * softcap if softcap else scores
    if score_bias:
        scores = scores + padded(score_bias, 3, 0, key.shape[2] - score_bias.shape[3])
    columns, rows = places(key.shape[2]), op("minimum", own, last).reshape(batch, 1, tokens, 1)
    unseen = columns > rows
    if local_window_size >= 0:
        unseen |= columns < op("subtract", rows, local_window_size - 1, bounded=True)
    return [_attended(where(unseen, UNSEEN, scores), value), key, value]


def _cached(past: Tensor | None, new: Tensor, start: Tensor, total: int) -> Tensor:
    """The past up to each sequence's `start`, and then the new tokens."""
    before, tokens = past.shape[2] if past else 0, new.shape[2]
    both = join([past, new], 2) if past else new
    if agree(total, before + tokens) and not (start.known and both.known):
        # Only a batch of sequences of unequal lengths starts elsewhere, and numpy does that.
        return both.inexact_where(~start.equals(before))
    columns = places(max(total, before)) - start
    if (
        start.known
        and ((start.setting > before) | (start.setting + tokens > columns.shape[1])).any()
    ):
        raise InputError(
            "A sequence is longer than its past and its new tokens, or than the total."
        )
    sources = where(columns < 0, columns + start, op("minimum", columns, tokens - 1) + before)
    rows = sources.reshape(*sources.shape, 1)
    found = call("GatherND", both.transpose(0, 2, 1, 3), rows, batch_dims=1).transpose(0, 2, 1, 3)
    return op("mask", found, (columns < tokens).reshape(new.shape[0], 1, columns.shape[1], 1))
