"""Lowers the three convolutions to products, after any copies that their kernels need."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from kpcore.compiler.network import kernels, products, staging
from kpcore.compiler.network.cells import Layout
from kpcore.compiler.network.chain import Chain, Product, Term
from kpcore.compiler.network.geometry import FORWARD, TO_FILTERS, Convolution, Resampling
from kpcore.compiler.network.kernels import Launch
from kpcore.compiler.network.staging import Staged
from kpcore.compiler.network.views import View
from kpcore.compiler.network.weights import Weights
from kpcore.compiler.target import Target
from kpcore.graph.value import Array, Value


def _staged_layout(convolution: Convolution, target: Target) -> Layout | None:
    """If copies of its operands are worth making."""
    if not (layout := staging.layout_for(convolution, target)):
        return None
    anywhere = View.dense(convolution.filters), View.dense(convolution.images)
    plain = Product(convolution.mode, *anywhere, convolution.sizes, convolution.geometry)
    return layout if staging.cost(layout, target) < products.cost(plain, target) else None


@dataclass(eq=False)
class Convolutions:
    """The functions are those of the lowering that it serves."""

    target: Target
    launch: Callable[[Launch], None]
    hold: Callable[[Array], View]
    term: Callable[[Value], Term]
    dense: Callable[[Value], View]
    in_place: Callable[[Value], Weights | None]
    _copies: dict[tuple[Value, Layout, Resampling | None], Launch] = field(default_factory=dict)

    def product(self, value: Value) -> Product:
        convolution, (first, second) = Convolution.of(value), value.inputs
        mode, resampling = convolution.mode, value.attributes.get("resampling")
        weights = None if mode == TO_FILTERS else self.in_place(second)
        if layout := _staged_layout(convolution, self.target):
            own = layout.of_images if mode == FORWARD else layout.of_outputs
            copy = self._staged(first, own, resampling)
            if mode == TO_FILTERS:
                left, right = copy, self._staged(second, layout.of_images, None)
            else:
                filters = weights or self.dense(second)
                left, right = staging.copy_filters(filters, layout, copy.sources), copy
                self.launch(left)
            return Staged(mode, left.writes[0], right.writes[0], convolution.sizes, layout=layout)
        a = self._resampled(first, resampling) if resampling else self.dense(first)
        b = weights.view if weights else self.dense(second)
        sides = (a, b) if mode == TO_FILTERS else (b, a)
        return Product(mode, *sides, convolution.sizes, convolution.geometry, weights)

    def _chain(self, value: Value) -> Chain:
        chain = Chain(self.term(value), value.shape)
        return chain if chain.fits("map") else Chain(self.dense(value), value.shape)

    def _table(self, resampling: Resampling) -> View:
        return self.hold(np.concatenate(resampling, dtype=np.float32))

    def _staged(self, images: Value, layout: Layout, resampling: Resampling | None) -> Launch:
        """A convolution and its gradients share their copies."""
        if (key := (images, layout, resampling)) not in self._copies:
            table = self._table(resampling) if resampling else None
            self._copies[key] = staging.copy_images(self._chain(images), layout, table)
            self.launch(self._copies[key])
        return self._copies[key]

    def _resampled(self, source: Value, resampling: Resampling) -> View:
        chain, table = self._chain(source), self._table(resampling)
        out = View.dense((*source.shape[:2], *map(len, resampling)))
        names = "HEIGHT", "WIDTH", "SOURCE_HEIGHT", "SOURCE_WIDTH"
        self.launch(
            Launch(
                "map_resampled",
                kernels.spread(out.size),
                [out.size, out, table, 0, 0],
                [table],
                [out],
                chain,
                dict(zip(names, out.shape[2:] + source.shape[2:], strict=True)),
                note=f"{chain.describe()}, to {kernels.spelt(out.shape)}",
            )
        )
        return out
