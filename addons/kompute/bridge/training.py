"""One training of a KomputeNetwork, on samples that may keep coming."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kpcore
from kpcore import nn

from .state import Task, checked_budget, paced

Array = NDArray[Any]
ENDLESS = 2**31 - 1


class Run:
    def __init__(
        self, model: Any, settings: dict[str, Any], budget_ms: float, samples: dict[str, Any]
    ) -> None:
        if not samples["count"]:
            raise kpcore.KomputeError("The data set is empty. Add a sample before training.")
        self._model, self._is_endless = model, settings["epochs"] == 0
        rows, targets, labels = self._unpack(samples)
        self.trainer = nn.Trainer(
            model,
            _loss(settings["loss"], model, targets, len(samples["labels"]) > 0),
            _optimizer(settings),
            settings["batch_size"],
            settings["device"],
            clip_norm=settings["clip_norm"] or None,
            frozen=settings["frozen"].tolist(),
            normalize=settings["normalize"],
            seed=settings["seed"],
        )
        kept, held_out = _split(len(rows), settings)
        data = nn.Dataset(samples.get("capacity", len(rows)), samples.get("ring", False))
        data.add(rows[kept], targets[kept])
        self._fit = self.trainer.begin_fit(
            data,
            epochs=settings["epochs"] or ENDLESS,
            validation=(rows[held_out], targets[held_out]) if len(held_out) else None,
            patience=settings["patience"] or None,
            budget_ms=checked_budget(budget_ms),
        )
        self._data: nn.Dataset | None = data
        model.labels = labels

    def slices(self) -> Task:
        try:
            # Without an end, training on the CPU would take a whole core for good.
            return (yield from paced(self._fit, self._report, rests=self._is_endless))
        finally:
            self._data = None

    def add(self, samples: dict[str, Any]) -> None:
        if self._data is not None:
            rows, targets, labels = self._unpack(samples)
            self._data.add(rows, targets)
            self._model.labels = labels

    def _report(self) -> dict[str, Any]:
        losses = self.trainer.loss_history_
        labels = np.array(self._model.labels, str)
        return {"labels": labels, "loss": float(losses[-1]) if len(losses) else self._fit.loss}

    def _unpack(self, samples: dict[str, Any]) -> tuple[Array, Array, tuple[str, ...]]:
        """The rows and targets as the model takes them, and its labels with any new ones."""
        model, count, names = self._model, samples["count"], samples["labels"].tolist()
        rows, targets = samples["rows"].reshape(count, -1), samples["targets"].reshape(count, -1)
        if rows.shape[1] != math.prod(model.input_shape):
            raise kpcore.KomputeError(
                f"A row has {rows.shape[1]} values, but the model's input_shape is "
                f"{list(model.input_shape)}. Make them agree."
            )
        outputs = math.prod(model.output_shape)
        labels = tuple(dict.fromkeys([*model.labels, *names]))
        if len(labels) > (room := max(outputs, 2)):
            raise kpcore.KomputeError(
                f'The label "{labels[room]}" is one too many: the model has room for {room}, and '
                f"knows {list(labels[:room])}. Give its last layer more units."
            )
        if names:
            targets = np.array([labels.index(name) for name in names])[targets.astype(np.intp)]
        if targets.shape[1] == outputs:
            targets = targets.reshape(count, *model.output_shape)
        return rows.reshape(count, *model.input_shape), targets, labels


def _loss(name: str, model: Any, targets: Array, has_labels: bool) -> str:
    if name != "auto":
        return name
    if math.prod(model.output_shape) == 1:
        return "bce" if has_labels else "mse"
    return "cross_entropy" if targets[0].size == 1 else "mse"


def _optimizer(settings: dict[str, Any]) -> Any:
    name, rate, decay = settings["optimizer"], settings["learning_rate"], settings["weight_decay"]
    if name == "sgd":
        return nn.SGD(rate, momentum=0.9, weight_decay=decay)
    if name not in ("adam", "adamw"):
        raise kpcore.KomputeError(f'optimizer is "{name}"; use "adam", "adamw" or "sgd".')
    return (nn.Adam if name == "adam" else nn.AdamW)(rate, weight_decay=decay)


def _split(count: int, settings: dict[str, Any]) -> tuple[Array | slice, Array]:
    """The samples to train on, in their order, and those to validate with."""
    share = settings["validation_share"]
    if share == 0 and not settings["patience"]:
        return slice(None), np.empty(0)
    if not 0 < share < 1 or (taken := max(1, round(share * count))) >= count:
        raise kpcore.KomputeError(
            f"validation_share is {share:g}, which does not split {count} samples into some to "
            "train on and some to validate with, as patience needs. Try 0.2."
        )
    order = np.random.default_rng(settings["seed"]).permutation(count)
    return np.sort(order[taken:]), order[:taken]
