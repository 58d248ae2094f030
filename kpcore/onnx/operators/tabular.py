"""The operators of ai.onnx.ml that prepare rows, and its linear models and support vector machines.

The lists of numbers in these nodes can be vast, so the reader turns them into tensors. They become
the node's last inputs, and its attribute `tables` names them.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from kpcore.errors import InputError
from kpcore.onnx.operators.arithmetic import cast, power
from kpcore.onnx.operators.limits import require_count
from kpcore.onnx.operators.products import matmul
from kpcore.onnx.operators.reductions import first_extreme, largest
from kpcore.onnx.operators.table import TABLES, Converter, call, converts
from kpcore.onnx.operators.tensor import BOOL, FLOAT, INDEX, Tensor, join, known, op, where

DOMAIN = "ai.onnx.ml"
Transform = Literal["NONE", "LOGISTIC", "SOFTMAX"]
Kernel = Literal["LINEAR", "POLY", "RBF", "SIGMOID"]
MOST_VOTING = 256
"""The classes of a support vector machine, which has a column for each pair of them."""


def converts_ml(name: str) -> Callable[[Converter], Converter]:
    """The converter gets its tables by name."""

    def enter(converter: Converter) -> Converter:
        @functools.wraps(converter)
        def convert(*inputs: Tensor, **attributes: Any) -> Tensor | Sequence[Tensor]:
            names = attributes.pop(TABLES, ())
            own = len(inputs) - len(names)
            tables = dict(zip(names, inputs[own:], strict=True))
            return converter(*inputs[:own], **tables, **attributes)

        return converts(f"{DOMAIN}.{name}")(convert)

    return enter


def as_rows(x: Tensor) -> Tensor:
    if x.rank not in (1, 2):
        raise InputError("It takes rows of features.")
    return cast(x.reshape(1, *x.shape) if x.rank == 1 else x, FLOAT)


def transformed(scores: Tensor, transform: Transform) -> Tensor:
    if transform == "SOFTMAX":
        return call("Softmax", scores, version=13)
    return op("sigmoid", scores) if transform == "LOGISTIC" else scores


def likeliest(labels: Tensor, scores: Tensor) -> Tensor:
    if scores.shape[1:] != labels.shape:
        raise InputError(f"It has {labels.size} labels, but scores for {scores.shape[1]} classes.")
    return op("gather", labels, first_extreme(scores, 1).reshape(scores.shape[0]))


def _product(x: Tensor, weights: Tensor) -> Tensor:
    """`weights` is flat, with one output's after another's."""
    if weights.size % x.shape[1]:
        raise InputError(f"Its {weights.size} weights do not fit {x.shape[1]} features.")
    return matmul(x, weights.reshape(-1, x.shape[1]).transpose(1, 0))


@converts_ml("Scaler")
def _scaler(x: Tensor, /, *, offset: Tensor, scale: Tensor) -> Tensor:
    return (cast(x, FLOAT) - offset) * scale


@converts_ml("Normalizer")
def _normalizer(x: Tensor, /, *, norm: Literal["MAX", "L1", "L2"] = "MAX") -> Tensor:
    x = cast(x, FLOAT)
    if norm != "MAX":
        return call("LpNormalization", x, p=int(norm[1]))
    top = largest(x, x.rank - 1)
    return x / where(top.equals(0), 1, top)


@converts_ml("Binarizer")
def _binarizer(x: Tensor, /, *, threshold: float = 0.0) -> Tensor:
    return (x > threshold).retyped(x.dtype)


@converts_ml("Imputer")
def _imputer(
    x: Tensor,
    /,
    *,
    imputed_value_floats: Tensor | None = None,
    imputed_value_int64s: Tensor | None = None,
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Tensor:
    fills = imputed_value_floats or imputed_value_int64s or known(0)
    mark = replaced_value_float if imputed_value_floats else replaced_value_int64
    gaps = op("is_nan", x, dtype=BOOL) if math.isnan(mark) else x.equals(mark)
    return where(gaps, cast(fills, x.dtype), x)


@converts_ml("ArrayFeatureExtractor")
def _extract(x: Tensor, indices: Tensor, /) -> Tensor:
    picked = call("Gather", x, indices.reshape(indices.size), axis=-1)
    return picked.reshape(1, indices.size) if x.rank == 1 else picked


@converts_ml("OneHotEncoder")
def _one_hot(x: Tensor, /, *, cats_int64s: Tensor, zeros: int = 1) -> Tensor:
    hits = cast(x, INDEX).reshape(*x.shape, 1).equals(cats_int64s).retyped(FLOAT)
    if zeros:
        return hits
    unknown = hits.sum(x.rank).equals(0)
    if not unknown.known:
        return hits.inexact_where(unknown)
    if unknown.setting.any():
        odd = x.setting[unknown.setting[..., 0]][0]
        raise InputError(f"It has no category {odd}. Use one of {cats_int64s.setting[:20]}.")
    return hits


@converts_ml("LinearRegressor")
def _linear(
    x: Tensor,
    /,
    *,
    coefficients: Tensor,
    intercepts: Tensor | None = None,
    post_transform: Literal["NONE"] = "NONE",
    targets: int = 1,
) -> Tensor:
    y = _product(as_rows(x), coefficients)
    if y.shape[1] != targets:
        raise InputError(f"Its {coefficients.size} weights are not those of {targets} targets.")
    return y + intercepts if intercepts else y


@converts_ml("LinearClassifier")
def _linear_classes(
    x: Tensor,
    /,
    *,
    classlabels_ints: Tensor,
    coefficients: Tensor,
    intercepts: Tensor | None = None,
    multi_class: int = 0,
    post_transform: Transform = "NONE",
) -> list[Tensor]:
    scores = _product(as_rows(x), coefficients)
    scores = scores + intercepts if intercepts else scores
    return [likeliest(classlabels_ints, scores), transformed(scores, post_transform)]


def _similarities(x: Tensor, vectors: Tensor, kernel: Kernel, settings: Tensor | None) -> Tensor:
    """Of each row to each support vector."""
    gamma, offset, degree = settings.setting.tolist() if settings else (0.0, 0.0, 0.0)
    if kernel == "RBF":
        gaps = x.reshape(x.shape[0], 1, x.shape[1]) - vectors.reshape(-1, x.shape[1])
        return op("exp", (gaps * gaps).sum(2) * -gamma).reshape(*gaps.shape[:2])
    products = _product(x, vectors)
    if kernel == "LINEAR":
        return products
    inner = products * gamma + offset
    return power(inner, known(degree, FLOAT)) if kernel == "POLY" else op("tanh", inner)


@converts_ml("SVMRegressor")
def _support_vectors(
    x: Tensor,
    /,
    *,
    coefficients: Tensor,
    rho: Tensor,
    kernel_params: Tensor | None = None,
    kernel_type: Kernel = "LINEAR",
    n_supports: int = 0,
    one_class: Literal[0] = 0,
    post_transform: Literal["NONE"] = "NONE",
    support_vectors: Tensor | None = None,
) -> Tensor:
    x = as_rows(x)
    if support_vectors:
        x = _similarities(x, support_vectors, kernel_type, kernel_params)
    return matmul(x, coefficients.reshape(-1, 1)) + rho.reshape()


@converts_ml("SVMClassifier")
def _support_vector_classes(
    x: Tensor,
    /,
    *,
    classlabels_ints: Tensor,
    coefficients: Tensor,
    rho: Tensor,
    support_vectors: Tensor,
    vectors_per_class: Tensor,
    kernel_params: Tensor | None = None,
    kernel_type: Kernel = "LINEAR",
    post_transform: Literal["NONE"] = "NONE",
) -> list[Tensor]:
    """Each pair of classes has a score, which is a vote for the first if it is positive."""
    count, near = (
        classlabels_ints.size,
        _similarities(as_rows(x), support_vectors, kernel_type, kernel_params),
    )
    require_count(count, "classes", MOST_VOTING)
    edges = np.cumsum([0, *vectors_per_class.setting])
    if len(edges) != count + 1 or edges[-1] != near.shape[1] or (np.diff(edges) < 1).any():
        raise InputError("Its support vectors are not shared out among its classes.")
    # A class's vectors have a weight against each other class.
    weights = coefficients.reshape(count - 1, near.shape[1]).transpose(1, 0)
    shares = [
        matmul(near.slice(1, start, stop), weights.slice(0, start, stop))
        for start, stop in itertools.pairwise(edges.tolist())
    ]
    first, second = np.triu_indices(count, 1)
    places = first * (count - 1) + second - 1, second * (count - 1) + first
    own, other = (call("Gather", join(shares, 1), known(at), axis=1) for at in places)
    scores, classes = own + other + rho, np.eye(count, dtype=FLOAT)
    wins = (scores > 0).retyped(FLOAT)
    votes = matmul(wins, known(classes[first] - classes[second])) + classes[second].sum(0)
    return [
        likeliest(classlabels_ints, votes),
        join([-scores, scores], 1) if count == 2 else scores,
    ]
