"""`LogisticRegression`, with scikit-learn's habits."""

from __future__ import annotations

import os
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpcore import inputs
from kpcore.data.weights import ClassWeight
from kpcore.errors import InputError, NotFittedError
from kpcore.linear import encoding, storage
from kpcore.linear.encoding import Rows
from kpcore.linear.fit import begin
from kpcore.linear.predictor import Predictor
from kpcore.linear.problem import Problem, Settings, problem_for
from kpcore.linear.trained import Trained
from kpcore.modelfile import ModelFile
from kpcore.runtime import backends
from kpcore.runtime.fit import Fit

_PARAMETERS = ("solver", "learning_rate", "iterations", "l2", "device", "class_weight")


class LogisticRegression:
    """A linear classifier for two or more classes, on a Vulkan GPU or on numpy.

    It minimises the weighted mean cross-entropy plus `l2 / 2` times the squared weights. A call
    that raises leaves the model as it was.

    Args:
        solver: "auto" standardises the features and runs L-BFGS, which needs no tuning. "gd" is
            plain full-batch descent from zero on the features as given.
        learning_rate: The step size of "gd". "auto" ignores it.
        iterations: The most steps to take. Each reads the data once. "auto" stops early once it
            has converged.
        l2: The penalty. With "auto" it applies to the weights of the standardised features, and
            None means 1 / (3 * total sample weight). With "gd", None means no penalty.
        device: "auto", "cpu", "vulkan" or "vulkan:N". The last three are obeyed or refused.
        class_weight: "balanced" to make each class count alike, or a weight for each label.
    """

    _estimator_type = "classifier"
    _trained: Trained | None = None
    _predictor: Predictor | None = None
    _run: object = None

    def __init__(
        self,
        solver: str = "auto",
        learning_rate: float = 0.1,
        iterations: int = 100,
        l2: float | None = None,
        device: str = "auto",
        class_weight: ClassWeight = None,
    ) -> None:
        self.solver = solver
        self.learning_rate = learning_rate
        self.iterations = iterations
        self.l2 = l2
        self.device = device
        self.class_weight = class_weight

    def fit(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train from nothing on rows `X` with labels `y`."""
        self.begin_fit(X, y, sample_weight, budget_ms=None).advance()
        return self

    def begin_fit(
        self,
        X: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        budget_ms: float | None = 2.0,
    ) -> Fit:
        """Like `fit`, but in slices: call the result's `advance()` until it is `done`.

        `X` must not change until then. Only the latest run changes the model.
        """
        return self._begin(problem_for(self._settings(), X, y, sample_weight), budget_ms)

    def partial_fit(
        self,
        X: Rows,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Go on from the current weights with more rows.

        The first call must name every class in `classes`, unless its labels hold them all.
        """
        problem = problem_for(
            self._settings(),
            X,
            y,
            sample_weight,
            continues=True,
            earlier=self._trained,
            classes=classes,
        )
        self._begin(problem, None).advance()
        return self

    def predict(self, X: Rows) -> NDArray[Any]:
        """The likeliest class of each row."""
        trained = self._fitted()
        return np.asarray(trained.classes[self._answer(trained, X).argmax(axis=1)])

    def predict_proba(self, X: Rows) -> NDArray[np.float32]:
        """Each row's probability of each class, in the order of `classes_`."""
        return self._answer(self._fitted(), X)

    def score(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows that it gets right."""
        predicted = self.predict(X)
        labels = inputs.as_labels(y, len(predicted))
        if (labels.dtype.kind == "U") != (predicted.dtype.kind == "U"):
            raise InputError(
                f"The labels are like {labels[0].item()!r}, but the classes are "
                f"{self.classes_.tolist()}. Give labels of the same kind."
            )
        if sample_weight is not None:
            sample_weight = inputs.as_sample_weights(sample_weight, len(predicted))
        return float(np.average(predicted == labels, weights=sample_weight))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.kpmodel` file, atomically. `kpcore.load` opens it."""
        storage.to_file(self._settings(), self._fitted()).write(path)

    @property
    def coef_(self) -> NDArray[np.float64]:
        """The weights of the features as given: one row for two classes, else one for each."""
        return self._fitted().weights.astype(np.float64)

    @property
    def intercept_(self) -> NDArray[np.float64]:
        return self._fitted().intercept

    @property
    def classes_(self) -> NDArray[Any]:
        return self._fitted().classes.copy()

    @property
    def n_features_in_(self) -> int:
        trained = self._fitted()
        return len(trained.features.columns) or trained.width

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The columns that it was trained on. Without names, there is no such attribute."""
        if not (columns := self._fitted().features.columns):
            raise AttributeError("The model was trained on rows without names.")
        return np.array(list(columns), object)

    @property
    def loss_history_(self) -> NDArray[np.float64]:
        """The objective after each iteration of the last run."""
        return np.array(self._fitted().losses, np.float64)

    @property
    def n_iter_(self) -> int:
        return len(self._fitted().losses)

    @property
    def converged_(self) -> bool:
        """Whether "auto" reached the optimum within `iterations`. "gd" never checks."""
        return self._fitted().converged

    @property
    def device_(self) -> str:
        """Where it was trained or loaded: "cpu" or "vulkan:N"."""
        return self._fitted().device

    @property
    def device_reason_(self) -> str:
        return self._fitted().device_reason

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PARAMETERS}

    def set_params(self, **params: Any) -> Self:
        if unknown := sorted(params.keys() - _PARAMETERS):
            raise InputError(f"There is no parameter {unknown[0]!r}; use {', '.join(_PARAMETERS)}.")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = LogisticRegression().get_params()
        changed = [
            f"{k}={v!r}" for k, v in self.get_params().items() if repr(v) != repr(defaults[k])
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return self._trained is not None

    def __sklearn_tags__(self) -> Any:
        # Only scikit-learn calls this, so the import is no dependency.
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())

    def _settings(self) -> Settings:
        return Settings.checked(
            self.solver, self.learning_rate, self.iterations, self.l2, self.class_weight
        )

    def _begin(self, problem: Problem, budget_ms: float | None) -> Fit:
        before, run = self._trained, object()

        def publish(trained: Trained | None) -> None:
            if self._run is run:
                self._trained = trained or before

        fit = begin(problem, self.device, budget_ms, publish)
        self._run = run
        return fit

    def _fitted(self) -> Trained:
        trained = self._trained
        if trained is None:
            raise NotFittedError("The model is not trained yet. Call fit, or load a saved model.")
        return trained

    def _answer(self, trained: Trained, X: Rows) -> NDArray[np.float32]:
        rows = encoding.for_prediction(trained, X)
        predictor = self._predictor
        if predictor is None or predictor.shape != trained.weights.shape:
            predictor = self._predictor = Predictor(trained.weights.shape)
        return predictor.answer(trained.ports, rows, self.device)


def from_file(file: ModelFile, name: str, device: str) -> LogisticRegression:
    settings, trained = storage.from_file(file, name)
    backend = backends.choose(device, seconds_saved=0.0)
    model = LogisticRegression(**asdict(settings), device=device)
    model._trained = replace(trained, device=backend.id, device_reason=backend.reason)
    return model
