"""`Trainer`: fits a model's weights to samples."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from functools import partial
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpcore import inputs
from kpcore.compiler.sizes import divide_up
from kpcore.data.weights import ClassWeight
from kpcore.errors import InputError
from kpcore.modelfile import name_of, read_model_file
from kpcore.nn import checkpoint
from kpcore.nn.checkpoint import Progress
from kpcore.nn.checks import as_fraction
from kpcore.nn.compressed import uncompressed
from kpcore.nn.dataset import Dataset, Examples, as_samples
from kpcore.nn.model import Model
from kpcore.nn.network import Network, Rows, Structure
from kpcore.nn.optimizers import Adam, Optimizer
from kpcore.nn.progress_bar import run_to_end
from kpcore.nn.recipe import Recipe
from kpcore.nn.training import Job, Training, check_samples
from kpcore.runtime.backends import Backend, choose
from kpcore.runtime.fit import Fit
from kpcore.runtime.profile import Profile, gpu_for
from kpcore.unloaded import loading

# What numpy takes for a step: for each node, and for each forward multiply-add.
NUMPY_NODE_SECONDS = 28e-6
NUMPY_PRODUCT_SECONDS = 0.2e-9
GPU_START_SECONDS = 0.017
"""Once the device is open and the kernels are compiled."""
PROFILED_EPOCHS = 1 << 30
BLOCKING_SLICE_MS = 400.0
"""`fit` works in slices too, so that the bar moves and Ctrl-C loses little."""

Validation = float | tuple[Rows, ArrayLike] | None


class Trainer:
    """Trains a model in place. Each run goes on from the one before, optimiser state included.

    Args:
        loss: "mse", "huber", "bce" or "cross_entropy".
        optimizer: `SGD`, `Adam` or `AdamW`. None means `Adam()`.
        device: "auto", "cpu", "vulkan" or "vulkan:N". None means the model's.
        clip_norm: The longest that the whole gradient may be.
        frozen: The names of layers that keep their weights.
        normalize: Whether the model scales its input, and a regression its targets. "auto" does so
            where a new model's data need it. The scaling follows the data, and is saved.
        seed: Decides the shuffling, the dropout and the validation split.
        class_weight: "balanced" to make each class count alike, or a weight for each label.
    """

    def __init__(
        self,
        model: Model,
        loss: str,
        optimizer: Optimizer | None = None,
        batch_size: int = 64,
        device: str | None = None,
        *,
        clip_norm: float | None = None,
        frozen: Sequence[str] = (),
        normalize: bool | str = "auto",
        seed: int = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        if not isinstance(model, Model):
            raise InputError(f"model is {model!r:.80}; use nn.mlp, nn.Sequential or nn.Model.")
        if device is not None:
            choose(device, seconds_saved=0.0)
        self.model, self.device = model, device
        optimizer = Adam() if optimizer is None else optimizer
        self._recipe = Recipe(
            loss, optimizer, batch_size, clip_norm, frozen, normalize, seed, class_weight
        )
        network = uncompressed(model._network)
        self._recipe.trainable(network.structure)
        self._recipe.target_width(network.structure)
        model._network = network
        self._progress = Progress()

    def fit(
        self,
        x: Rows | Dataset,
        y: ArrayLike | None = None,
        epochs: int = 1,
        *,
        validation: Validation = None,
        patience: int | None = None,
        sample_weight: ArrayLike | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Train for `epochs` more passes over the rows and targets, or over a `Dataset`.

        Args:
            validation: The share of the rows to hold out, or a pair of rows and targets.
            patience: Stop after this many epochs without a better validation loss, and go back
                to the weights that gave the best.
            sample_weight: How much each row counts.
            progress: Whether to draw a bar. None draws one in a terminal.
        """
        run = self.begin_fit(
            x,
            y,
            epochs,
            validation=validation,
            patience=patience,
            sample_weight=sample_weight,
            budget_ms=BLOCKING_SLICE_MS,
        )
        run_to_end(run, epochs, progress)
        return self

    def begin_fit(
        self,
        x: Rows | Dataset,
        y: ArrayLike | None = None,
        epochs: int = 1,
        *,
        validation: Validation = None,
        patience: int | None = None,
        sample_weight: ArrayLike | None = None,
        budget_ms: float | None = 2.0,
    ) -> Fit:
        """Like `fit`, but in slices: call the result's `advance()` until it is `done`.

        Its `iteration` counts epochs. Only the latest run changes the model.
        """
        model, owner = self.model, object()
        epochs = inputs.as_count("epochs", epochs)
        data, held_out = self._samples(x, y, validation, sample_weight)
        if patience is not None and held_out is None:
            raise InputError("patience watches the validation loss. Also give validation=0.2.")
        waits = 0 if patience is None else inputs.as_count("patience", patience)

        def receive(trained: Network, progress: Progress, backend: Backend) -> None:
            if model._owner is owner:
                model._network, self._progress = trained, progress
                model.device_, model.device_reason_ = backend.id, backend.reason

        network, limits = model._network, (epochs, waits, model.precision, model.labels)
        job = Job(network, self._recipe, self._progress, data, held_out, *limits, receive)
        saved = seconds_saved(network.structure, len(data), self._recipe.batch_size, epochs)
        fit = Fit(partial(Training, job), self._device, saved, budget_ms)
        model._owner = owner
        return fit

    def profile(self, x: Rows | Dataset, y: ArrayLike | None = None) -> Profile:
        """Time each kernel of a step on the GPU. The model and the trainer stay as they are."""
        model, (data, _) = self.model, self._samples(x, y, None, None)
        limits = PROFILED_EPOCHS, 0, model.precision, model.labels
        job = Job(model._network, self._recipe, Progress(), data, None, *limits, lambda *_: None)
        return Training(job, choose(gpu_for(self._device), 0.0), math.inf).profile()

    @property
    def loss_history_(self) -> NDArray[np.float64]:
        """The mean training loss of every epoch so far."""
        return self._progress.losses[:, 0].astype(np.float64)

    @property
    def validation_history_(self) -> NDArray[np.float64]:
        """The validation loss after each of those epochs, or NaN if it had none."""
        return self._progress.losses[:, 1].astype(np.float64)

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Write the model with the settings and the optimiser's state, atomically."""
        checkpoint.to_file(self.model, self._recipe, self._progress).write(path)

    @classmethod
    def resume(cls, source: str | os.PathLike[str] | BinaryIO, device: str = "auto") -> Self:
        """The trainer that wrote a checkpoint. Its model is the attribute `model`."""
        with loading(source):
            file, name = read_model_file(source), name_of(source)
            model, recipe, progress = checkpoint.from_file(file, name, device)
        trainer = cls(model, **vars(recipe))
        trainer._progress = progress
        return trainer

    @property
    def _device(self) -> str:
        return self.model.device if self.device is None else self.device

    def _samples(
        self, x: Any, y: ArrayLike | None, validation: Any, weights: ArrayLike | None
    ) -> tuple[Dataset, Examples | None]:
        """What to train on, and what to validate with."""
        network = self.model._network

        def checked(rows: Any, targets: ArrayLike | None, own: ArrayLike | None) -> Examples:
            samples = as_samples(network.checked_rows(rows), targets, own)
            self._recipe.check_targets(network.structure, samples.targets)
            return samples

        held_out, share = None, 0.0
        if isinstance(validation, tuple | list) and len(validation) == 2:
            held_out = checked(validation[0], validation[1], None)
            held_out = held_out.at(np.arange(len(held_out.targets)))
        elif validation is not None:
            share = as_fraction("validation, unless it is a pair (rows, targets),", validation)
        if isinstance(x, Dataset):
            if y is not None or share or weights is not None:
                raise InputError(
                    "A Dataset has its own targets, and cannot be split or weighted as it grows. "
                    "Leave y and sample_weight out, and give any validation as a pair (rows, "
                    "targets)."
                )
            check = partial(check_samples, network, self._recipe)
            x._watch(check)
            x._unwatch(check)
            return x, held_out
        samples = checked(x, y, weights)
        if share:
            size = len(samples.targets)
            if (count := max(1, round(share * size))) >= size:
                raise InputError(
                    f"validation is {share}, which leaves none of the {size} rows to train "
                    "on. Lower it, or give more rows."
                )
            order = np.random.default_rng(self._recipe.seed).permutation(size)
            held_out, samples = samples.at(order[:count]), samples.at(order[count:])
        return Dataset._of(samples), held_out


def seconds_saved(structure: Structure, rows: int, batch_size: int, epochs: int) -> float:
    """What a GPU should gain on a whole training."""
    nodes = divide_up(rows, batch_size) * len(structure.graph.nodes)
    epoch = NUMPY_NODE_SECONDS * nodes + NUMPY_PRODUCT_SECONDS * rows * structure.products
    return epochs * epoch - GPU_START_SECONDS
