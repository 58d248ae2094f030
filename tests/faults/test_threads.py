"""Calls from several threads at once give the answers that one thread gets."""

import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from faults import work
from nn.kit import X, Y, finish, normal
from onnx_kit import loaded, model_of

import kpcore
from kpcore import nn, rl


@pytest.fixture(autouse=True)
def restless():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def together(*functions):
    gate = threading.Barrier(len(functions))
    with ThreadPoolExecutor(len(functions)) as pool:
        futures = [pool.submit(lambda own=own: (gate.wait(), own())[1]) for own in functions]
        return [future.result() for future in futures]


def test_every_kind_of_work_at_once(device, full):
    jobs = [job for job in work.JOBS if full or device == "cpu" or job is not work.ppo_update] * 2
    expected = [job(device)() for job in jobs]
    for _ in range(20 if full else 2):
        found = together(*(job(device) for job in jobs))
        for job, own, alone in zip(jobs, found, expected, strict=True):
            assert np.array_equal(own, alone), job.__name__


def predictors(device):
    text = "(float[n, 4] x) => (float[n, 3] y) { y = MatMul(x, weight) }"
    imported = loaded(model_of(text, weight=normal(4, 3)), device)
    return [
        kpcore.LogisticRegression(device="cpu")
        .fit(X, Y[:, 0] > 0)
        .set_params(device=device)
        .predict_proba,
        nn.mlp([4, 3], device=device).predict,
        lambda rows: imported.run({"x": rows})["y"],
        rl.Policy(4, rl.Continuous(), hidden=[4], device=device).predict,
    ]


def test_one_model_answers_batches_of_many_sizes_at_once(device, full):
    for predict, alone in zip(predictors(device), predictors("cpu"), strict=True):

        def ask(seed, predict=predict, alone=alone):
            for count in np.random.default_rng(seed).integers(33, 65, 300 if full else 15):
                rows = normal(count, 4, seed=seed)
                np.testing.assert_allclose(predict(rows), alone(rows), 1e-3, 1e-5)

        together(*(partial(ask, seed) for seed in range(4)))


def test_a_model_in_training_predicts_and_saves_only_whole_sets_of_weights(device, tmp_path):
    model, data = nn.mlp([4, 3], device=device), nn.Dataset(50, ring=True)
    data.add(X, Y)
    fit = nn.Trainer(model, "mse", nn.Adam(0.05), 25).begin_fit(data, epochs=15, budget_ms=1e-3)
    states = [model.get_weights()]
    model.save(tmp_path / "model")

    def train():
        try:
            while not fit.done:
                fit.advance()
                states.append(model.get_weights())
        finally:
            fit.cancel()

    def meanwhile(action):
        def repeat():
            results = [action()]
            while not fit.done and len(results) < 200:
                results.append(action())
            return results

        return repeat

    def through_a_file():
        model.save(tmp_path / "model")
        return kpcore.load(tmp_path / "model", "cpu").predict(X)

    actions = lambda: data.add(X[:7], Y[:7]), lambda: model.predict(X), *[through_a_file] * 2
    _, _, *answers = together(train, *map(meanwhile, actions))
    possible = np.array([X @ own["linear_1.weight"] + own["linear_1.bias"] for own in states])
    assert np.abs(possible[0] - possible[-1]).max() > 0.1
    for answer in np.concatenate(answers):
        assert np.abs(possible - answer).max((1, 2)).min() < 1e-4


def test_samples_from_many_threads_all_arrive_with_their_own_targets():
    data = nn.Dataset(4 * 300 * 5)

    def add(thread):
        for batch in np.arange(1500 * thread, 1500 * (thread + 1)).reshape(300, 5, 1):
            data.add(batch, -batch)

    together(*(partial(add, thread) for thread in range(4)))
    rows, targets = map(np.ravel, data._since(0, len(data))[1][:2])
    assert np.array_equal(np.sort(rows), np.arange(6000))
    assert np.array_equal(targets, -rows)


def test_agents_of_many_threads_keep_their_own_returns_while_updates_run():
    learner = rl.Learner(rl.Policy(4, rl.Discrete(2), hidden=[4]), rollout=64, epochs=1)
    before, playing = learner.policy._state, [0, 1, 2]

    def play(thread):
        agents = 10 * thread + np.arange(5)
        try:
            for _ in range(30):
                for _ in range(3):
                    learner.decide(agents, X[:5])
                    learner.reward(agents, agents)
                assert np.array_equal(learner.terminate(agents), 3 * agents)
        finally:
            playing.remove(thread)

    def update():
        while playing or learner._rollouts.full:
            if run := learner.begin_update(0.01):
                finish(run)
            learner.policy.save(io.BytesIO())

    together(update, *(partial(play, thread) for thread in range(3)))
    assert learner.policy._state is not before
