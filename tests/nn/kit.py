"""What the tests of networks share."""

from dataclasses import replace

import numpy as np

from kpcore import nn


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


X = normal(50, 4)
Y = np.stack([np.sin(X[:, 0]) + X[:, 1], X[:, 2] * X[:, 3], X[:, 0] - 1], 1)
LABELS = X[:, :3].argmax(1)


def small(device, *middle):
    layers = nn.Linear(4, 8), nn.Tanh(), *middle, nn.Linear(8, 3)
    return nn.Sequential(*layers, device=device)


def flat(model):
    return np.concatenate([data.ravel() for data in model.get_weights().values()])


def finish(fit):
    while not fit.done:
        fit.advance()


def gradient(model, loss, x, y, **options):
    """As a user can see it: what one step of plain descent at rate 1 takes off the weights."""
    before = model.get_weights()
    trainer = nn.Trainer(model, loss, nn.SGD(1.0), len(x), normalize=False, **options).fit(x, y)
    slopes = {name: before[name] - data for name, data in model.get_weights().items()}
    model.set_weights(before)
    return trainer.loss_history_[0], slopes


def assert_gradient(slopes, weights, objective):
    """Compare each parameter's slope along a random direction with a float64 difference."""
    weights = {name: data.astype(np.float64) for name, data in weights.items()}
    for name, data in weights.items():
        way = np.random.default_rng(1).normal(size=data.shape)
        up, down = (objective(weights | {name: data + step * way}) for step in (1e-6, -1e-6))
        found = (slopes[name] * way).sum()
        np.testing.assert_allclose(found, (up - down) / 2e-6, 1e-3, 1e-5, err_msg=name)


def _spoilt(item):
    """Copies of some JSON, each with one part wrong or gone."""
    yield from (None, -1, 2**40, 0.5, "odd", [], {})
    if isinstance(item, dict):
        for key in item:
            yield {name: part for name, part in item.items() if name != key}
            yield from (item | {key: part} for part in _spoilt(item[key]))
    elif isinstance(item, list):
        for at in range(len(item)):
            yield item[:at] + item[at + 1 :]
            yield from ([*item[:at], part, *item[at + 1 :]] for part in _spoilt(item[at]))


def spoilt(file):
    """Copies of a model file, each with one part wrong or gone."""
    files = [replace(file, graph=graph) for graph in _spoilt(file.graph)]
    files += [replace(file, model=model) for model in _spoilt(file.model)]
    for name, data in file.tensors.items():
        others = {key: tensor for key, tensor in file.tensors.items() if key != name}
        odd = data[:0], np.append(data, data[:1]), data * np.nan, data.astype(np.float64)
        files += [replace(file, tensors=others | more) for more in [{}, *({name: o} for o in odd)]]
    return files
