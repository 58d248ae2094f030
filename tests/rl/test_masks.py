"""Action masks, probabilities and temperature."""

import io

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from nn.kit import finish, normal
from rl.kit import opinionated

import kpcore
from benchmarks.rl_tasks import TAXI
from kpcore import rl
from kpcore.errors import InputError

X = normal(600, 2)
MASK = np.column_stack([np.eye(3)[np.arange(600) % 3] == 0, np.eye(2)[np.arange(600) % 2]])


def obeys(actions, mask=MASK):
    rows, chosen = np.arange(len(actions)), actions.astype(int)
    return mask[rows, chosen[:, 0] + 1].all() and mask[rows, 3 + chosen[:, 3]].all()


@pytest.mark.parametrize("temperature", [0, 1, 1e30])
def test_no_forbidden_choice_is_made(temperature, slow_device):
    policy = opinionated(slow_device, size=3)
    assert obeys(policy.predict(X, action_mask=MASK, temperature=temperature))
    assert not obeys(policy.predict(X, temperature=temperature))


@pytest.mark.parametrize("temperature", [0.5, 2])
def test_choices_follow_their_probabilities_raised_to_the_temperature(temperature):
    policy, rows = opinionated("cpu", size=0.3), np.tile(X[:1], (8000, 1))
    shares = policy.predict_proba(X[0], action_mask=[1, 0, 1, 1, 1])
    free = policy.predict_proba(X[0])
    np.testing.assert_allclose(shares[:3], free[:3] * [1, 0, 1] / free[[0, 2]].sum(), 1e-5)
    mask = {"turn": [[1, 0, 1]] * 8000}
    turns = policy.predict(rows, action_mask=mask, temperature=temperature)[:, 0]
    odds = shares[:3] ** (1 / temperature)
    np.testing.assert_allclose(
        np.bincount(turns.astype(int) + 1) / 8000, odds / odds.sum(), 0, 0.02
    )


def test_a_mask_may_be_flat_named_or_a_tuple():
    policy, mask = opinionated("cpu"), MASK[:4]
    expected = policy.predict_proba(X[:4], action_mask=mask)
    for form in (
        mask.astype(bool).tolist(),
        {"jump": mask[:, 3:], "turn": mask[:, :3]},
        [{"jump": row[3:], "turn": row[:3]} for row in mask],
        [(row[:3], row[3:]) for row in mask.astype(np.int8)],
    ):
        assert np.array_equal(policy.predict_proba(X[:4], action_mask=form), expected)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([[1, 1, 1, 0, 0]], "allows no choice of jump"),
        ([[1, 1, 1]], "5 bools"),
        ([[1] * 5] * 2, "each of the 1 rows"),
        ({"push": [[1, 1]]}, "the choices are"),
    ],
)
def test_a_bad_mask_is_named(mask, message):
    with pytest.raises(InputError, match=message):
        opinionated("cpu").predict(X[:1], action_mask=mask)


def test_an_agent_with_a_bad_mask_is_reported_once_and_the_others_go_on():
    faults = []
    learner = rl.Learner(opinionated("cpu"), on_fault=lambda *fault: faults.append(fault))
    masks = [[0, 0, 0, 1, 1], [1, 1], [0, 0, 1, 0, 1], [0, 1, 1, 0, 1]]
    for _ in range(2):
        actions = learner.decide(range(4), [*X[:3], [np.nan, 0]], action_mask=masks)
    assert sorted(agent for agent, _ in faults) == [0, 1, 3]
    assert actions[2:, [0, 3]].tolist() == [[1, 1], [0, 1]]
    assert list(learner._rollouts.latest) == [2]


def test_an_update_leaves_a_choice_that_was_always_forbidden_alone(slow_device):
    policy = rl.Policy(2, rl.Discrete(3), hidden=[8], device=slow_device)
    learner, before = rl.Learner(policy, rollout=64, entropy=0.1), policy._state.tensors
    for x in normal(9, 8, 2):
        learner.reward(range(8), learner.decide(range(8), x, action_mask=[[1, 0, 1]] * 8))
        learner.terminate(range(8))
    finish(learner.begin_update(None))
    moved = abs(policy._state.tensors["actor_2.weight"] - before["actor_2.weight"]).max(0)
    assert moved[1] == 0
    assert moved[[0, 2]].min() > 1e-3

    policy.save(saved := io.BytesIO())
    kpcore.load(io.BytesIO(saved.getvalue())).export_onnx(exported := io.BytesIO())
    mask = np.float32(np.eye(3)[np.arange(600) % 3] == 0)
    given = {"obs": X, "state_ins": np.zeros(1, np.float32), "action_masks": mask}
    found = onnxruntime.InferenceSession(exported.getvalue()).run(["output"], given)[0]
    assert np.array_equal(found[:, 0], policy.predict(X, action_mask=mask))


class Strict(gym.Env):
    """Allows one choice of each action, and fails on any other. Its last mask allows none."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.MultiDiscrete([3, 2])

    def __init__(self, length):
        self._length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._left = self._length
        return np.zeros(1, np.float32), self._info()

    def step(self, action):
        assert action.tolist() == self._allowed
        self._left -= 1
        return np.zeros(1, np.float32), 1.0, not self._left, False, self._info()

    def _info(self):
        self._allowed = self.np_random.integers([3, 2]).tolist()
        masks = (np.eye(n, dtype=np.int8)[k] for n, k in zip((3, 2), self._allowed, strict=True))
        return {"action_mask": tuple(mask * bool(self._left) for mask in masks)}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mode", AutoresetMode)
def test_an_environments_masks_are_obeyed_in_every_autoreset_mode(mode):
    envs = SyncVectorEnv([lambda n=n: Strict(n) for n in (2, 3)], autoreset_mode=mode)
    assert set(rl.PPO(envs).learn(60).episode_returns_) == {2, 3}


class Nested(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Dict(
        aim=gym.spaces.Box(0, 1),
        keys=gym.spaces.MultiDiscrete([3, 2]),
        legs=gym.spaces.Dict(left=gym.spaces.Discrete(2)),
    )

    def __init__(self, mask):
        self.info = {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), self.info

    def step(self, action):
        if "keys" in self.info["action_mask"]:
            reward = action["keys"].tolist() == [2, 1]
        else:
            reward = action["legs"]["left"]
        return np.zeros(1, np.float32), float(reward), True, False, self.info


@pytest.mark.filterwarnings("error")
def test_an_environment_may_give_masks_as_its_space_samples_with_them():
    second = np.array([0, 1], np.int8)
    masks = {"aim": None, "keys": (np.array([0, 0, 1]), second)}, {"legs": {"left": second}}
    envs = SyncVectorEnv([lambda mask=mask: Nested(mask) for mask in masks])
    assert rl.PPO(envs).learn(40).episode_returns_ == [1] * 20
    policy = rl.Policy(1, {"aim": rl.Continuous(), "key": rl.Discrete(2)})
    assert policy.predict([0], action_mask=(None, second))[1] == 1


def test_taxi_is_learned(full):
    """A random driver earns about -190."""
    settings = {} if full else {"hidden": [32], "learning_rate": 3e-3}
    ppo = rl.PPO(gym.make_vec(TAXI, 8), device="cpu", **settings).learn(60_000 if full else 36_000)
    assert np.mean(ppo.episode_returns_[-100:]) > (0 if full else -120)
