"""Small jobs of each kind. Each makes its models, and gives a function that does the work."""

import numpy as np
from nn.kit import LABELS, X, Y, finish, flat
from onnx_kit import loaded, model_of, normal

import kpcore
from kpcore import nn, rl


def logistic_fit(device):
    model = kpcore.LogisticRegression("gd", iterations=3, device=device)
    return lambda: model.fit(X, LABELS).coef_


def logistic_partial_fit(device):
    model = kpcore.LogisticRegression(iterations=3, device="cpu").fit(X, LABELS)
    model.set_params(device=device)
    return lambda: model.partial_fit(X[::2], LABELS[::2]).coef_


def logistic_predict(device):
    model = kpcore.LogisticRegression(device="cpu").fit(X, LABELS).set_params(device=device)
    return lambda: model.predict_proba(X)


def network_fit(device):
    trainer = nn.Trainer(nn.mlp([4, 3], device=device), "mse", nn.Adam(0.05), 25)

    def rest():
        if epochs := 3 - len(trainer.loss_history_):
            trainer.fit(X, Y, epochs)
        return np.append(flat(trainer.model), trainer.loss_history_)

    return rest


def validated_fit(device):
    (data := nn.Dataset(50)).add(X[:25], Y[:25])
    trainer = nn.Trainer(nn.mlp([4, 3], device=device), "mse", nn.Adam(0.05), 25)

    def rest():
        if epochs := 2 - len(trainer.loss_history_):
            trainer.fit(data, epochs=epochs, validation=(X[25:], Y[25:]), patience=5)
        return np.append(flat(trainer.model), trainer.validation_history_)

    return rest


def network_predict(device):
    model = nn.mlp([4, 3], device=device)
    return lambda: model.predict(X)


def onnx_run(device):
    text = "(float[n, 4] x) => (float[n, 3] y) { y = MatMul(x, weight) }"
    model = loaded(model_of(text, weight=normal(4, 3)), device)
    return lambda: model.run({"x": X})["y"]


def policy_predict(device):
    policy = rl.Policy(4, rl.Continuous(), hidden=[4], device=device)
    return lambda: 100 * policy.predict(X)


def ppo_update(device):
    policy = rl.Policy(4, rl.Discrete(2), hidden=[4], device="cpu")
    learner = rl.Learner(policy, rollout=8, epochs=2)
    for row in range(8):
        learner.reward([0], learner.decide([0], X[row : row + 1]) + X[row, 0])
        learner.terminate([0])
    rollout, policy.device = learner._rollouts.full, device

    def update():
        learner._rollouts.full = rollout  # A failed update takes its rollout with it.
        finish(learner.begin_update(None))
        return policy._state.weights

    return update


def imitation(device):
    learner = rl.Learner(rl.Policy(4, rl.Discrete(3), hidden=[4], device=device), examples=8)
    learner.demonstrate(range(8), X[:8], LABELS[:8])

    def update():
        finish(learner.begin_imitation(2, None))
        return learner.policy._state.weights

    return update


JOBS = [
    logistic_fit,
    logistic_predict,
    network_fit,
    network_predict,
    onnx_run,
    policy_predict,
    ppo_update,
]
VARIANTS = [logistic_partial_fit, validated_fit, imitation]
"""Other ways through the same code, which only --full takes."""
