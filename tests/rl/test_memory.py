"""Policies that remember."""

import io

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from nn.kit import finish, normal
from rl.kit import ACTIONS, opinionated

import kpcore
from benchmarks.rl_tasks import CUE, mean_return
from kpcore import rl
from kpcore.compiler.rl import sequences
from kpcore.errors import InputError
from kpcore.graph.value import variable
from kpcore.runtime import backends
from kpcore.runtime.inference import Inference

STEPS = normal(5, 3, 2)


def remembering(device="cpu"):
    return opinionated(device, rl.Policy(2, ACTIONS, hidden=[16], memory=8, device=device))


def test_the_tape_has_every_chain_whole_and_in_order(device):
    count, random = 96, np.random.default_rng(0)
    links, latest = np.zeros(count + 9, np.float32), {}
    for index, agent in enumerate(random.integers(5, size=len(links))):
        if agent in latest:
            links[latest[agent]] = index if random.random() > 0.1 else -random.integers(3)
        latest[agent] = index
    graph = sequences.tape(variable("links", (count,)))
    order, keep = Inference(graph, backends.choose(device, 0)).run({"links": links[:count]})
    assert sorted(order) == list(range(count))
    nexts = links[order.astype(int)][:-1]
    follows = (nexts > 0) & (nexts < count)
    assert np.array_equal(order[1:][follows], nexts[follows])
    assert keep.tolist() == [bool(n % 32 and follows[n - 1]) for n in range(count)]


def test_predict_carries_each_rows_memory_until_its_episode_starts_again():
    policy, learner = remembering(), rl.Learner(remembering())
    first = policy.predict(STEPS[0])
    again = policy.predict(STEPS[0], episode_start=[True, False, True])
    assert (first == again).all(1).tolist() == [True, False, True]
    # A learner goes by the agent, in whatever order and company it comes.
    learner.decide([7, 8], STEPS[0, :2], explore=False)
    learner.terminate([7])
    found = learner.decide([9, 8, 7], STEPS[0, ::-1], explore=False)
    np.testing.assert_allclose(found[::-1], again, atol=1e-5)
    with pytest.raises(InputError, match="remembers 3 rows"):
        policy.predict(STEPS[0, :2])


def test_a_saved_and_an_exported_policy_remember_as_it_does():
    policy, state = remembering(), np.zeros((3, 8), np.float32)
    policy.save(saved := io.BytesIO())
    policy.export_onnx(exported := io.BytesIO())
    loaded = kpcore.load(io.BytesIO(saved.getvalue()))
    session = onnxruntime.InferenceSession(exported.getvalue())
    for x in STEPS:
        found, state = session.run(["output", "state_outs"], {"obs": x, "state_ins": state})
        np.testing.assert_allclose(found, expected := policy.predict(x), atol=1e-4)
        assert np.array_equal(loaded.predict(x), expected)


def test_an_update_sees_the_chances_that_agents_drew_with(slow_device):
    """So sequences are replayed from the right memory, over cuts, ends and rollouts."""
    policy, random = remembering(slow_device), np.random.default_rng(0)
    learner = rl.Learner(policy, rollout=200, batch_size=200, epochs=1, learning_rate=1e-12)
    for _ in range(2):
        while not learner._rollouts.full:
            agents = random.permutation(3)[:2]
            learner.decide(agents, random.normal(size=(2, 2)))
            learner.reward(agents, random.normal(size=2))
            learner.terminate(agents[random.random(2) < 0.02])
        # With settled statistics, an update does not change what the policy gives.
        policy._state.tensors["input.count"][:] = 1e4
        policy._state.tensors["input.variance"][:] = 1
        finish(learner.begin_update(None))
        # The mean of standardised advantages is 0, and so is the loss if every ratio is 1.
        assert abs(learner._reinforcing.session.read("score")["score"].item()) < 1e-3


@pytest.mark.parametrize(("memory", "low", "high"), [(32, 0.95, 1), (0, 0.35, 0.65)])
def test_a_cue_that_vanished_20_decisions_before_needs_memory(memory, low, high):
    ppo = rl.PPO(gym.make_vec(CUE, 8), device="cpu", memory=memory)
    assert low <= mean_return(ppo.learn(24_000 if memory else 4096), CUE) <= high


@pytest.mark.slow
def test_a_solved_task_stays_solved():
    """Twenty of its 21 choices do not matter. Their advantages are noise, which must do no harm."""
    ppo = rl.PPO(gym.make_vec(CUE, 8), device="cpu", memory=32).learn(70_000)
    later = np.reshape(ppo.episode_returns_[-2400:], (-1, 200))
    assert later.mean(1).min() > 0.8


def test_recorded_episodes_teach_it_what_to_remember():
    cues = np.random.default_rng(0).integers(2, size=200)
    seen = np.zeros((200, 4, 2))
    seen[:, 0, 0], seen[:, 3, 1] = 2 * cues - 1, 1
    ppo = rl.PPO(gym.make_vec(CUE, 1), device="cpu", memory=16)
    ppo.imitate(seen.reshape(-1, 2), cues.repeat(4), episode_start=np.arange(800) % 4 == 0)
    assert mean_return(ppo, CUE, delay=3) == 1
