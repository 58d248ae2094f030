"""Data, and float64 answers that share no code with kpcore."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax


def blobs(rows=300, features=4, classes=3, seed=0):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(rows) % classes)
    centres = random.normal(size=(classes, features)) * 2 / np.sqrt(features)
    return (centres[labels] + random.normal(size=(rows, features))).astype(np.float32), labels


def scores(x, weights):
    found = x.astype(np.float64) @ weights[:, :-1].T + weights[:, -1]
    return np.column_stack([np.zeros(len(x)), found]) if len(weights) == 1 else found


def probabilities(x, weights):
    return softmax(scores(x, weights), axis=1)


def objective(x, y, weights, l2=0.0, sample_weight=None):
    """The penalised mean loss and its gradient. The last column of `weights` is the bias."""
    share = np.ones(len(x)) if sample_weight is None else np.asarray(sample_weight, np.float64)
    share = share / share.sum()
    logs = log_softmax(scores(x, weights), axis=1)
    errors = ((np.exp(logs) - np.eye(logs.shape[1])[y]) * share[:, None])[:, -len(weights) :]
    gradient = np.column_stack([errors.T @ x + l2 * weights[:, :-1], errors.sum(axis=0)])
    return -share @ logs[np.arange(len(x)), y] + l2 / 2 * (weights[:, :-1] ** 2).sum(), gradient


def zeros(x, y):
    return np.zeros((1 if y.max() == 1 else y.max() + 1, x.shape[1] + 1))


def descend(x, y, rate, steps, **options):
    weights, losses = zeros(x, y), []
    for _ in range(steps):
        weights = weights - rate * objective(x, y, weights, **options)[1]
        losses.append(objective(x, y, weights, **options)[0])
    return weights, losses


def excess(model, x, y, l2=None):
    """How far the default solver's objective is above its optimum, relative to the optimum."""
    x = x.astype(np.float32).astype(np.float64)
    l2 = 1 / (3 * len(x)) if l2 is None else l2
    mean, spread = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
    standard, shape = (x - mean) / spread, zeros(x, y).shape

    def flat(weights):
        value, gradient = objective(standard, y, weights.reshape(shape), l2)
        return value, gradient.ravel()

    options = {"ftol": 0, "gtol": 1e-11, "maxiter": 5000, "maxcor": 50}
    best = minimize(flat, zeros(x, y).ravel(), jac=True, method="L-BFGS-B", options=options).fun
    ours = np.column_stack([model.coef_ * spread, model.intercept_ + model.coef_ @ mean])
    return flat(ours)[0] / best - 1


def weights_of(model):
    return np.column_stack([model.coef_, model.intercept_])
