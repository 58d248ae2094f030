"""Matrix products."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.lengths import agree
from kpcore.onnx.operators.limits import require_size
from kpcore.onnx.operators.table import converts
from kpcore.onnx.operators.tensor import Tensor, broadcast_all, known, op, resized

Labelled = tuple[Tensor, list[str]]


@converts("MatMul")
def matmul(a: Tensor, b: Tensor, /) -> Tensor:
    if not a.rank or not b.rank or not agree(a.shape[-1], b.shape[max(b.rank - 2, 0)]):
        raise InputError(f"Shapes {a.shape} and {b.shape} cannot be multiplied.")
    depth, columns = a.shape[-1], b.shape[-1:] if b.rank > 1 else ()
    if b.rank <= 2:
        rows = a.reshape(math.prod(a.shape[:-1]), depth)
        flat = op("matmul", rows, b.reshape(depth, math.prod(columns)))
        return flat.reshape(*a.shape[:-1], *columns)
    batch = broadcast_all(a.shape[:-2], b.shape[:-2])
    left, right = (
        item.expand(*batch, *tail).reshape(math.prod(batch), *tail)
        for item, tail in ((a, (1, *a.shape)[-2:]), (b, b.shape[-2:]))
    )
    return op("matmul", left, right).reshape(*batch, *a.shape[-2:-1], *columns)


@converts("Gemm")
def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    /,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    left = a.move(-1, -2) if transA and a.rank > 1 else a
    y = matmul(left, b.transpose(1, 0) if transB else b) * alpha
    return y if c is None or not beta else y + c * beta


@converts("Einsum")
def _einsum(*inputs: Tensor, equation: str) -> Tensor:
    given, arrow, asked = equation.replace(" ", "").partition("->")
    terms = [(x, _labels(text, x.rank)) for x, text in zip(inputs, given.split(","), strict=True)]
    counts = Counter(label for _, labels in terms for label in labels)
    spread = sorted((label for label in counts if not label.isalpha()), key=int)
    if not arrow:
        asked = "..." + "".join(sorted(k for k, n in counts.items() if n == 1 and k.isalpha()))
    wanted = _labels(asked, len(asked.replace("...", "")) + len(spread) * ("..." in asked))
    result, *rest = (_diagonal(*term) for term in terms)
    for index, term in enumerate(rest):
        needed = {*wanted, *(label for _, labels in rest[index + 1 :] for label in labels)}
        result = _contracted(result, term, needed)
    return _arranged(result, wanted)


def _labels(text: str, rank: int) -> list[str]:
    """A label for each axis. Those of an ellipsis count back from its end."""
    before, dots, after = text.partition("...")
    hidden = rank - len(before + after)
    if hidden < 0 or (hidden and not dots):
        raise InputError(f"The term {text!r} does not have {rank} axes.")
    return [*before, *map(str, range(-hidden, 0)), *after]


def _diagonal(x: Tensor, labels: list[str]) -> Labelled:
    for last in reversed(range(len(labels))):
        if (first := labels.index(labels[last])) < last:
            length, ones = x.shape[last], (1,) * x.rank
            require_size((length, length), "A diagonal's mask")
            eye = np.eye(length, dtype=bool).reshape(
                resized(resized(ones, first, length), last, length)
            )
            x = op("mask", x, known(eye)).sum(last).reshape(*resized(x.shape, last))
            labels = labels[:last] + labels[last + 1 :]
    return x, labels


def _arranged(term: Labelled, order: Sequence[str]) -> Tensor:
    """With its axes in this order, and summed over those that it leaves out."""
    x, labels = term
    others = [axis for axis, label in enumerate(labels) if label not in order]
    axes = [labels.index(label) for label in order]
    return x.sum(*others).transpose(*axes, *others).reshape(*(x.shape[axis] for axis in axes))


def _contracted(a: Labelled, b: Labelled, needed: set[str]) -> Labelled:
    lengths: dict[str, int] = {}
    for x, labels in (a, b):
        lengths |= {k: n for k, n in zip(labels, x.shape, strict=True) if lengths.get(k, 1) == 1}
    batch = [k for k in a[1] if k in b[1] and k in needed]
    depth = [k for k in a[1] if k in b[1] and k not in needed]
    rows = [k for k in a[1] if k not in b[1] and k in needed]
    columns = [k for k in b[1] if k not in a[1] and k in needed]

    def stack(term: Labelled, *groups: list[str]) -> Tensor:
        order = [label for group in groups for label in group]
        whole = _arranged(term, order).expand(*(lengths[label] for label in order))
        return whole.reshape(*(math.prod(lengths[label] for label in group) for group in groups))

    y, labels = matmul(stack(a, batch, rows, depth), stack(b, batch, depth, columns)), batch + rows
    return y.reshape(*(lengths[label] for label in labels + columns)), labels + columns
