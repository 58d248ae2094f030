"""A numpy twin of every kernel. Each takes the dispatch and then its buffers, as bytes.

A twin leaves the same meaning in the buffers as its shader, but not always the same bytes: where a
shader spreads a sum over slots, the twin puts it all in the first.
"""

from collections.abc import Callable, Sequence
from functools import partial

from kpcore.compiler.format import Dispatch
from kpcore.graph.value import Array
from kpcore.runtime.reference import (
    logistic_data,
    logistic_solvers,
    network_images,
    network_math,
    network_rows,
    network_sequences,
    network_training,
    network_weights,
)
from kpcore.runtime.reference.network_math import Work

_PLAIN: dict[str, Callable[..., None]] = {
    "logistic/decide": logistic_solvers.decide,
    "logistic/descend": logistic_solvers.descend,
    "logistic/gradient_fused": logistic_data.gradient,
    "logistic/gradient_tiled": logistic_data.gradient,
    "logistic/merge_moments": logistic_data.merge_moments,
    "logistic/moments": logistic_data.moments,
    "logistic/move": logistic_solvers.move,
    "logistic/products": logistic_solvers.products,
    "logistic/reduce": logistic_solvers.reduce,
    "logistic/standardize": logistic_data.standardize,
    "logistic/start": logistic_data.start,
}
_DECODING: dict[str, Callable[..., Work]] = {
    "network/attention": network_rows.attention,
    "network/batch": network_training.batch,
    "network/decide": network_training.decide,
    "network/filters_staged": network_images.filters_staged,
    "network/gather": network_math.gather,
    "network/map": network_math.map_chain,
    "network/map_resampled": network_images.map_resampled,
    "network/map_staged": network_images.map_staged,
    "network/moments": network_images.moments,
    "network/product": network_weights.product,
    "network/product_direct": network_weights.product,
    "network/product_staged": network_images.product_staged,
    "network/product_thin": network_weights.product,
    "network/reduce": network_math.reduce,
    "network/rowwise": network_rows.rowwise,
    "network/scan": network_sequences.scan,
    "network/scatter": network_sequences.scatter,
    "network/sort": network_sequences.sort,
    "network/update": network_training.update,
    "network/widen": network_weights.widen,
}
"""These run many times on small tensors, so they decode a dispatch once and return the work."""


def bind(dispatch: Dispatch, buffers: Sequence[Array]) -> Work:
    if dispatch.kernel in _DECODING:
        return _DECODING[dispatch.kernel](dispatch, *buffers)
    return partial(_PLAIN[dispatch.kernel], dispatch, *buffers)
