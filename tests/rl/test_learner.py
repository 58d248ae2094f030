"""Agents that come and go, updates in the background, and bad input."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nn.kit import finish, normal
from rl.kit import expert, miss, mixed, play, score, transitions
from support import fail_vulkan

from kpcore import rl
from kpcore.errors import DeviceLostError, DivergenceError, InputError

QUICK = {"rollout": 512, "batch_size": 128, "epochs": 4, "learning_rate": 0.01}


def simple(**settings):
    return rl.Learner(rl.Policy(1, rl.Discrete(2, start=4), hidden=[4], device="cpu"), **settings)


def test_each_ending_links_records_in_its_own_way():
    learner = simple()
    learner.decide([1, 2, 3, 2**62], [[10], [20], [30], [40]])
    learner.reward([1, 2, 3, 2**62], [1, 2, 3, 4])
    learner.decide([2**62, 5, 1], [[41], [50], [11]])
    learner.reward([1, 2], 0.5)
    assert learner.terminate([1]).tolist() == [1.5]
    assert learner.truncate([2], [[21]]).tolist() == [2.5]
    learner.truncate([3])
    learner.remove([2**62])
    learner.decide([1, 2, 3, 2**62], [[12], [22], [32], [42]])
    learner.decide([5], [[51]], explore=False)
    learner.decide([5], [[52]])
    assert transitions(learner) == [
        *[(10, 1, 11), (11, 0.5, None), (20, 2.5, 21), (30, 3, 30)],
        *[(40, 4, 41), (41, 0, 41), (50, 0, 50)],
    ]


def test_no_transition_is_lost_or_repeated_between_rollouts():
    learner, random, found, expected = simple(rollout=40), np.random.default_rng(0), [], []
    latest, serials = {}, itertools.count(1)
    for _ in range(200):
        agents = np.flatnonzero(random.random(5) < 0.5).tolist()
        seen = [next(serials) for _ in agents]
        learner.decide(agents, np.reshape(seen, (-1, 1)))
        learner.reward(agents, np.negative(seen))
        for agent, now in zip(agents, seen, strict=True):
            expected += [(latest[agent], -latest[agent], now)] if agent in latest else []
            latest[agent] = now
        if learner._rollouts.full:
            found += transitions(learner)
            learner._rollouts.full = None
    assert sorted(found + transitions(learner)) == sorted(expected)


def test_a_crowd_too_large_to_follow_all_acts_and_the_rest_step_in():
    learner, ids = simple(rollout=32), np.arange(100)
    for _ in range(3):
        assert len(learner.decide(ids, ids[:, None])) == 100
    learner.remove(ids[:2])
    for _ in range(5):
        learner.decide(ids[2:], ids[2:, None])
    assert {first for first, _, _ in transitions(learner)} == set(range(6))
    assert learner.begin_update()


def test_agents_that_stop_deciding_give_their_places_up():
    learner = simple(rollout=32)
    learner.decide(range(4), np.zeros((4, 1)))
    for _ in range(140):
        learner.decide(range(4, 8), np.ones((4, 1)))
    assert (1, 0, 1) in transitions(learner)


def test_the_last_reward_of_an_agent_that_vanishes_is_learned_from():
    learner, ids = simple(rollout=256, learning_rate=0.01), np.arange(32)
    for step in range(64):
        x = normal(32, 1, seed=step)
        learner.reward(ids, (learner.decide(ids, x) == 5) == (x[:, 0] > 0))
        learner.remove(ids)
        if update := learner.begin_update(None):
            finish(update)
    assert learner.policy.predict([[-1], [1]]).tolist() == [4, 5]


@pytest.mark.parametrize(("ending", "value"), [("terminate", 1), ("truncate", 2)])
def test_truncation_keeps_the_future_and_termination_does_not(ending, value):
    learner = simple(rollout=16, epochs=20, discount=0.5, learning_rate=0.02)
    for step in range(400):
        learner.decide([0], [[0]])
        learner.reward([0], 1 + 0.1 * (-1) ** step)
        learner.terminate([0]) if ending == "terminate" else learner.truncate([0], [[0]])
        if update := learner.begin_update(None):
            finish(update)
    tensors = learner.policy._state.tensors
    hidden = np.tanh(tensors["critic_1.bias"])
    output = hidden @ tensors["critic_2.weight"] + tensors["critic_2.bias"]
    assert output / tensors["return.scale"] + tensors["return.mean"] == pytest.approx(value, 0.05)


def trained(device, updates, pay=1.0, budget_ms=None):
    learner = rl.Learner(mixed(device), **QUICK)
    for seed in range(updates):
        play(learner, 8, agents=64, pay=pay, seed=seed)
        finish(update := learner.begin_update(budget_ms))
        assert update.device.startswith(device)
        assert update.iteration == 4
    return learner.policy


def test_discrete_and_continuous_actions_are_learned_together(slow_device):
    assert score(mixed(slow_device)) > 1.5
    assert score(trained(slow_device, 15)) < 0.4


@pytest.mark.parametrize("pay", [1e-5, 1e8])
def test_the_units_of_the_rewards_do_not_matter(pay):
    assert score(trained("cpu", 15, pay)) < 0.4


def test_slices_repeat_a_whole_update_bit_for_bit(device):
    whole, sliced = (trained(device, 2, budget_ms=budget)._state for budget in (None, 0.2))
    assert np.array_equal(whole.weights, sliced.weights)


def test_agents_act_and_come_and_go_while_another_thread_updates(slow_device):
    learner, random, during = rl.Learner(mixed(slow_device), **QUICK), np.random.default_rng(0), 0
    with ThreadPoolExecutor(1) as worker:
        for _ in range(15):
            while not (update := learner.begin_update(0.5)):
                play(learner, 1, agents=64, seed=random.integers(1 << 30))
            before = learner.policy._state
            update.advance()
            assert learner.policy._state is before
            job = worker.submit(finish, update)
            for _ in range(12):
                ids, x = random.choice(80, 50, replace=False), random.normal(size=(50, 2))
                learner.reward(ids, -miss(learner.decide(ids, x), x))
                learner.terminate(ids[5:])
                learner.remove(ids[:5])
                during += not job.done()
            job.result()
    assert during
    assert score(learner.policy) < 0.6


def test_one_update_runs_at_a_time_and_a_cancelled_one_changes_nothing(device):
    learner = rl.Learner(mixed(device), **QUICK)
    assert learner.begin_update() is learner.begin_imitation() is None
    before = learner.policy._state
    play(learner, 8, agents=64)
    update = learner.begin_update(0.05)
    while not update.iteration:
        update.advance()
    play(learner, 8, agents=64)
    assert learner.begin_update() is None
    update.cancel()
    assert learner.policy._state is before
    finish(update := learner.begin_update(None))
    assert update.iteration == 4
    assert learner.policy._state is not before


def test_imitation_follows_the_latest_examples_and_reinforcement_starts_from_it(slow_device):
    settings = QUICK | {"examples": 300}
    learner, x = rl.Learner(mixed(slow_device), **settings), normal(300, 2)
    learner.demonstrate(np.zeros(70, int), x[:70], expert(-x[:70]))
    finish(learner.begin_imitation(10, None))
    assert score(learner.policy) > 2
    learner.demonstrate(np.zeros(300, int), x, expert(x))
    finish(learner.begin_imitation(50, None))
    assert score(learner.policy) < 0.2
    play(learner, 8, agents=64)
    finish(learner.begin_update(None))
    assert score(learner.policy) < 0.35


def test_bad_input_is_reported_once_and_kept_out_while_the_others_go_on():
    faults = []
    learner, ids = simple(on_fault=lambda *fault: faults.append(fault)), [1, 2, 3, 4, 5, 6]
    learner.decide(ids, [[10], [20], [30], [40], [50], [60]])
    for step in (1, 2):
        learner.reward(ids, [1, 1, 1, np.inf, 1, 1])
        rows = [[10 + step], [np.nan], [0, 0], [40 + step], None, [1e300]]
        assert learner.decide(ids, rows)[[1, 2, 4, 5]].tolist() == [4] * 4
    learner.decide([2], [[23]])
    learner.truncate([1, 2], [[-np.inf], [24]])
    assert transitions(learner) == [(10, 1, 11), (11, 1, 12), (23, 0, 24)]
    assert sorted((agent, message.split(",")[0]) for agent, message in faults) == [
        (1, "its observation has -inf at index 0"),
        (2, "its observation has nan at index 0"),
        (3, "its observation has 2 values"),
        (4, "its reward is inf"),
        (5, "its observation is None"),
        (6, "its observation has 1e+300 at index 0"),
    ]


def test_bad_examples_are_left_out_with_a_warning():
    learner = simple()
    with pytest.warns(UserWarning, match="Agent [234]: its") as caught:
        learner.demonstrate([1, 2, 3, 4, 4], [[0], [np.nan], [0], [0], [0]], [5, 5, 6, 4.5, 4.5])
    assert (len(caught), len(learner._examples)) == (3, 1)
    assert caught[0].filename == __file__


def test_an_update_that_diverges_leaves_the_policy_as_it_was(device):
    learner = rl.Learner(mixed(device), **QUICK | {"learning_rate": 1e30})
    before = learner.policy._state
    for _ in range(2):
        play(learner, 8, agents=64)
        with pytest.raises(DivergenceError, match="as it was"):
            finish(learner.begin_update(None))
    assert learner.policy._state is before


def test_updates_that_stay_finite_but_do_harm_are_dropped_and_then_reported():
    policy = trained("cpu", 8)
    learner, before = rl.Learner(policy, **QUICK | {"learning_rate": 1}), policy._state
    x = normal(300, 2)
    learner.demonstrate(range(300), x, expert(x))
    finish(learner.begin_imitation(1, None))
    for _ in range(4):
        play(learner, 8, agents=64)
        finish(learner.begin_update(None))
    play(learner, 8, agents=64)
    with pytest.raises(DivergenceError, match=r"worse.*Lower the learning rate"):
        finish(learner.begin_update(None))
    assert policy._state is before


@pytest.mark.slow
def test_learning_goes_on_after_a_lost_device(monkeypatch):
    learner = rl.Learner(mixed("vulkan"), **QUICK)
    play(learner, 8, agents=64)
    update, before = learner.begin_update(None), learner.policy._state
    with monkeypatch.context() as faulty:
        fail_vulkan(faulty, "vkQueueSubmit", "VK_ERROR_DEVICE_LOST", after=3)
        with pytest.raises(DeviceLostError):
            finish(update)
    assert learner.policy._state is before
    play(learner, 8, agents=64)
    finish(learner.begin_update(None))
    assert learner.policy._state is not before


MISTAKES = [
    (lambda: rl.Discrete(0), "choices is 0"),
    (lambda: rl.Discrete(2, 0.5), "start is 0.5"),
    (lambda: rl.Continuous(2, 1, -1), "no greater than high"),
    (lambda: rl.Continuous(2, [0, 0, 0]), "one number or 2"),
    (lambda: rl.Continuous(1, np.nan), "low is nan"),
    (lambda: rl.Policy(["x", "x"], rl.Discrete(2)), "no two alike"),
    (lambda: rl.Policy({"x": 0}, rl.Discrete(2)), "size of x is 0"),
    (lambda: rl.Policy(2, {"jump": 2}), "rl.Discrete"),
    (lambda: rl.Policy(2, {}), "at least one"),
    (lambda: rl.Policy(2, rl.Discrete(2), hidden=[0]), "hidden"),
    (lambda: rl.Policy(2, rl.Discrete(2), device="gpu"), '"vulkan"'),
    (lambda: mixed("cpu").predict([[0, 0], [0, np.nan]]), "Row 1.*nan at index 1"),
    (lambda: mixed("cpu").predict([[0, 0, 0]]), "3 values, and 2"),
    (lambda: mixed("cpu").predict([0, 0, 0]), "3 values, and 2"),
    (lambda: mixed("cpu").predict({"x": [0], "z": [0]}), r"\['x', 'y'\]"),
    (lambda: mixed("cpu").predict({"x": [0], "y": [0, 1]}), "sizes"),
    (lambda: mixed("cpu").predict(None), "Give a list"),
    (lambda: rl.Learner("policy"), "rl.Policy"),
    (lambda: simple(gamma=0.9), "'discount'"),
    (lambda: simple(discount=1.5), "0 to 1"),
    (lambda: simple(rollout=2), "from 8"),
    (lambda: simple(learning_rate=0), "learning_rate is 0"),
    (lambda: simple(on_fault=None), "on_fault is None"),
    (lambda: simple().decide([1, 1], [[0], [0]]), "no two alike"),
    (lambda: simple().decide(["a"], [[0]]), "whole numbers"),
    (lambda: simple().decide([1, 2], [[0]]), "2 agents but 1 observations"),
    (lambda: simple().reward([1, 2], [1, 2, 3]), "each of the 2 agents"),
    (lambda: simple().demonstrate([1], [[0]], [4, 4]), "2 actions"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[text for _, text in MISTAKES])
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
