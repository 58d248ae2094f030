"""Lowers the three convolutions to products, after any copies that their kernels need."""

from __future__ import annotations

import numpy as np

from kpcore.compiler.network import kernels, products, staging
from kpcore.compiler.network.chain import Chain, Product
from kpcore.compiler.network.geometry import FORWARD, TO_FILTERS, Convolution, Resampling
from kpcore.compiler.network.kernels import Launch
from kpcore.compiler.network.staged_layout import StagedLayout
from kpcore.compiler.network.staging import Staged
from kpcore.compiler.network.terms import Terms
from kpcore.compiler.network.views import View
from kpcore.compiler.sizes import divide_up
from kpcore.compiler.target import Target
from kpcore.graph.value import Value


def _staged_layout(
    convolution: Convolution, resamples: bool, target: Target
) -> StagedLayout | None:
    """If copies of its operands are worth making."""
    if not (layout := staging.layout_for(convolution, target)):
        return None
    anywhere = View.dense(convolution.filters), View.dense(convolution.images)
    plain = Product(convolution.mode, *anywhere, convolution.sizes, convolution.geometry)
    # Resampled images need a copy either way.
    copying = staging.copy_cost(anywhere[1].size, target) if resamples else 0
    return layout if staging.cost(layout, target) < products.cost(plain, target) + copying else None


class Convolutions:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._copies: dict[tuple[Value, StagedLayout, Resampling | None], Launch] = {}

    def product(self, value: Value) -> Product:
        convolution, (first, second) = Convolution.of(value), value.inputs
        mode, resampling = convolution.mode, value.attributes.get("resampling")
        weights = None if mode == TO_FILTERS else self._terms.in_place(second)
        if layout := _staged_layout(convolution, bool(resampling), self._terms.target):
            own = layout.of_images if mode == FORWARD else layout.of_outputs
            copy = self._staged(first, own, resampling)
            if mode == TO_FILTERS:
                left, right = copy, self._staged(second, layout.of_images, None)
            else:
                filters = weights or self._terms.dense(second)
                left, right = staging.copy_filters(filters, layout, copy.sources), copy
                self._terms.launches.append(left)
            return Staged(mode, left.writes[0], right.writes[0], convolution.sizes, layout=layout)
        a = self._resampled(first, resampling) if resampling else self._terms.dense(first)
        b = weights.view if weights else self._terms.dense(second)
        sides = (a, b) if mode == TO_FILTERS else (b, a)
        return Product(mode, *sides, convolution.sizes, convolution.geometry, weights)

    def _chain(self, value: Value) -> Chain:
        chain = Chain(self._terms.term(value), value.shape)
        return chain if chain.fits() else Chain(self._terms.dense(value), value.shape)

    def _table(self, resampling: Resampling) -> View:
        return self._terms.hold(np.concatenate(resampling, dtype=np.float32))

    def _staged(self, images: Value, layout: StagedLayout, resampling: Resampling | None) -> Launch:
        """A convolution and its gradients share their copies."""
        if (key := (images, layout, resampling)) not in self._copies:
            table = self._table(resampling) if resampling else None
            self._copies[key] = staging.copy_images(self._chain(images), layout, table)
            self._terms.launches.append(self._copies[key])
        return self._copies[key]

    def _resampled(self, source: Value, resampling: Resampling) -> View:
        chain, table = self._chain(source), self._table(resampling)
        out = View.dense((*source.shape[:2], *map(len, resampling)))
        names = "HEIGHT", "WIDTH", "SOURCE_HEIGHT", "SOURCE_WIDTH"
        self._terms.launches.append(
            Launch(
                "map_resampled",
                kernels.spread(divide_up(out.size, 4)),
                [out.size, out, table],
                [table],
                [out],
                chain,
                dict(zip(names, out.shape[2:] + source.shape[2:], strict=True)),
                note=f"{chain.describe()}, to {kernels.spelt(out.shape)}",
            )
        )
        return out
