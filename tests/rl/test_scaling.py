"""Statistics resist stray values, follow the data, and leave what was learned alone."""

import copy

import numpy as np
import pytest
from nn.kit import finish, normal

from kpcore import rl
from kpcore.graph.statistics import Moments
from kpcore.graph.value import constant, variable
from kpcore.runtime import backends
from kpcore.runtime.inference import Inference

AGENTS = np.arange(128)
PLACES = np.linspace(-10, 10, 200)[:, None]
SETTINGS = {"rollout": 1024, "epochs": 5, "learning_rate": 0.003, "discount": 0.5}


def wanted(x):
    return np.clip(x[:, 0] / 10, -1, 1)


def error(policy, x=PLACES):
    return abs(policy.predict(x)[:, 0] - wanted(x)).mean()


def learn(policy, updates, reach=10, centre=0, seen=None, paid=None, **settings):
    """`seen` and `paid` replace the first agent's first observation and reward."""
    learner, random = rl.Learner(policy, **SETTINGS | settings), np.random.default_rng(0)
    for _ in range(updates):
        while not (update := learner.begin_update(None)):
            x = centre + random.uniform(-reach, reach, (len(AGENTS), 1))
            shown = x.copy()
            shown[0] = seen or x[0]
            rewards = -abs(learner.decide(AGENTS, shown)[:, 0] - wanted(x))
            rewards[0], seen, paid = paid or rewards[0], None, None
            learner.reward(AGENTS, rewards)
            learner.terminate(AGENTS)
        finish(update)
    return policy


def untrained():
    return rl.Policy(1, rl.Continuous(), hidden=[16], device="cpu")


@pytest.fixture(scope="module")
def original():
    return learn(untrained(), 15)


@pytest.fixture
def policy(original):
    assert error(original) < 0.07
    return copy.deepcopy(original)


def spread(policy, subject="input"):
    return 1 / policy._state.tensors[f"{subject}.scale"].item()


def values(policy):
    own = policy._state.tensors
    x = (PLACES - own["input.mean"]) * own["input.scale"]
    hidden = np.tanh(x @ own["critic_1.weight"] + own["critic_1.bias"])
    output = hidden @ own["critic_2.weight"] + own["critic_2.bias"]
    return output / own["return.scale"] + own["return.mean"]


def test_moments_leave_out_strays_and_nothing_else(device):
    clean = normal(500, 6) * [1, 1e-4, 1e5, 0, 1e-7, 0] + [5000, 0, 0, 7, 0, 0]
    clean[::10, 4], clean[::100, 5] = 300, 1
    rows = np.vstack([[[999999, 1, -1e12, 999999, 0, 999999]] * 2, clean, np.zeros((10, 6))])
    rows[1, 0], live = -1e9, np.arange(512)[:, None] < 502
    given = {"rows": np.float32(rows), "live": np.float32(live)}
    moments = Moments.without_strays(
        *(variable(name, data.shape) for name, data in given.items()), constant([[1]])
    )
    graph = [moments.mean, moments.variance]
    mean, variance = Inference(graph, backends.choose(device, 0)).run(given)
    np.testing.assert_allclose(np.sqrt(variance[0]), clean.std(0), rtol=0.01)
    assert (abs(mean[0] - clean.mean(0)) <= 0.01 * clean.std(0)).all()


@pytest.mark.parametrize("stray", [{"seen": 999999}, {"paid": 999999}, {"paid": -1e12}], ids=str)
def test_one_stray_value_does_no_harm_early_or_late(policy, stray):
    before = spread(policy, "return")
    assert error(learn(policy, 3, **stray)) < 0.1
    assert spread(policy) == pytest.approx(5.77, 0.02)
    assert spread(policy, "return") < 1.5 * before
    assert error(learn(untrained(), 15, **stray)) < 0.1


def test_a_whole_rollout_of_strays_does_no_lasting_harm(policy):
    learn(policy, 1, centre=1e6)
    assert spread(policy) < 15
    assert error(learn(policy, 3)) < 0.1


@pytest.mark.parametrize(("reach", "centre"), [(30, 0), (10, 25), (0.1, 3)])
def test_statistics_move_and_what_is_predicted_stays(policy, reach, centre, slow_device):
    actions, worth, spreads = policy.predict(PLACES), values(policy), spread(policy)
    policy.device = slow_device
    learn(policy, 4, reach, centre, learning_rate=1e-12)
    assert abs(spread(policy) / spreads - 1) > 0.05
    np.testing.assert_allclose(policy.predict(PLACES), actions, atol=1e-4)
    np.testing.assert_allclose(values(policy), worth, atol=1e-4)


def test_a_policy_goes_on_in_a_world_that_has_grown(policy):
    learn(policy, 12, reach=200)
    assert spread(policy) > 50
    assert error(policy, 20 * PLACES) < 0.05
    assert error(policy) < 0.2


def test_a_long_past_does_not_hold_the_statistics_back(policy):
    policy._state.tensors["input.count"][:] = 2**24
    learn(policy, 30, reach=1e4, epochs=1)
    assert spread(policy) > 2000


def test_an_observation_at_rest_keeps_its_range(policy):
    before = spread(policy)
    assert spread(learn(policy, 5, reach=0, epochs=1)) >= before


def test_a_rare_large_reward_that_keeps_coming_is_learned():
    policy = rl.Policy(1, rl.Discrete(2), hidden=[4], device="cpu")
    learner, random = rl.Learner(policy, **SETTINGS), np.random.default_rng(0)
    for _ in range(160):
        gambles = learner.decide(AGENTS, np.zeros((len(AGENTS), 1)))
        learner.reward(AGENTS, np.where(gambles, 1000 * (random.random(len(AGENTS)) < 0.02), 1))
        learner.terminate(AGENTS)
        if update := learner.begin_update(None):
            finish(update)
    assert policy.predict([0]) == 1
