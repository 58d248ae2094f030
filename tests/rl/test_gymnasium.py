"""PPO on Gymnasium's vector environments."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from rl.kit import mixed, transitions

import kpcore
from benchmarks.rl_tasks import mean_return
from kpcore import rl
from kpcore.errors import DivergenceError, InputError


class Corridor(gym.Env):
    """Counts from `first`. An episode is three steps, and only every other one terminates."""

    def __init__(self, first=0, actions=None, named=False):
        self.action_space = actions or spaces.Discrete(2)
        box = spaces.Box(0, 1000, (1,))
        self.observation_space = spaces.Dict({"count": box, "twice": box}) if named else box
        self._first, self._named, self._episodes = first, named, 0

    def reset(self, *, seed=None, options=None):
        self._episodes += 1
        self._count = self._first + 10 * self._episodes
        return self._seen(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self._count += 1
        over, odd = self._count % 10 == 3, self._episodes % 2 == 1
        return self._seen(), float(self._count), over and odd, over and not odd, {}

    def _seen(self):
        count = np.float32([self._count])
        return {"count": count, "twice": 2 * count} if self._named else count


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_autoreset_mode_teaches_the_same_transitions(mode, named):
    makers = [lambda first=first: Corridor(first, named=named) for first in (0, 100)]
    envs = SyncVectorEnv(makers, autoreset_mode=mode)
    SyncVectorEnv(makers)  # This rewrites the metadata that the two share.
    ppo = rl.PPO(envs).learn(14 if mode == AutoresetMode.NEXT_STEP else 12)
    starts = [10, 11, 12, 20, 21, 22, 110, 111, 112, 120, 121, 122]
    assert transitions(ppo._learner) == [
        (n, n + 1, None if n % 100 == 12 else n + 1) for n in starts
    ]
    assert ppo.episode_returns_ == [36, 336, 66, 366]
    assert list(ppo.policy.observations) == (["count", "twice"] if named else ["observation"])


@pytest.mark.filterwarnings("ignore:.*length of a multi-dimensional")
@pytest.mark.parametrize(
    "actions",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [2, -3]]),
        spaces.MultiDiscrete([3]),
        spaces.MultiBinary(3),
        spaces.Box(0.1, 0.3, (2, 2)),
        spaces.Box(0.1, 0.3, (2,), np.float64),
        spaces.Box(-np.inf, np.inf, (1,)),
    ],
    ids=lambda space: type(space).__name__,
)
def test_actions_fit_their_space_also_after_loading(actions, tmp_path):
    envs = SyncVectorEnv([lambda: Corridor(actions=actions)] * 3)
    ppo = rl.PPO(envs, rollout=32, epochs=1, hidden=[4]).learn(60)
    ppo.save(tmp_path / "policy")
    seen, _ = envs.reset()
    chosen = kpcore.load(tmp_path / "policy").predict(seen)
    assert np.array_equal(chosen, ppo.predict(seen))
    assert chosen.shape == envs.action_space.shape
    envs.step(chosen)
    assert ppo.predict(seen[0]).shape == actions.shape


class Anything(gym.Env):
    def __init__(self, space):
        self.observation_space = self.action_space = space
        self._steps = 0

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self._steps += 1
        return self.observation_space.sample(), 1.0, False, self._steps % 5 == 0, {}


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4, start=2),
        spaces.Box(1, 5, (2, 3), np.uint8),
        spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,))]),
        spaces.Dict(a=spaces.MultiDiscrete([2, 3]), b=spaces.Tuple([spaces.MultiBinary(2)])),
    ],
    ids=lambda space: type(space).__name__,
)
def test_any_nesting_of_spaces_can_be_seen_and_done(space, mode):
    envs = SyncVectorEnv([lambda: Anything(space)] * 3, autoreset_mode=mode)
    ppo = rl.PPO(envs, rollout=32, epochs=1, hidden=[4]).learn(60)
    seen = envs.reset()[0]
    assert envs.action_space.contains(ppo.imitate(seen, seen, epochs=1).predict(seen))
    one = space.sample()
    assert space.contains(ppo.predict(one))
    assert np.array_equal(ppo._translator.rows(one, lone=True).ravel(), spaces.flatten(space, one))


def test_the_defaults_cross_the_frozen_lake():
    envs = gym.make_vec("FrozenLake-v1", 8, is_slippery=False)
    ppo, env = rl.PPO(envs).learn(16_000), gym.make("FrozenLake-v1", is_slippery=False)
    place, rewards = env.reset()[0], []
    for _ in range(6):
        place, reward, *_ = env.step(ppo.predict(place))
        rewards.append(reward)
    assert rewards[-1] == 1


def test_environments_in_other_processes_teach_the_same():
    def weights(mode):
        envs = gym.make_vec("CartPole-v1", 2, vectorization_mode=mode)
        ppo = rl.PPO(envs, np.int64(1), rollout=np.int64(64), hidden=np.array([4])).learn(200)
        envs.close()
        return ppo.policy._state.weights

    assert np.array_equal(weights("async"), weights("sync"))


def test_a_copy_or_a_pickle_learns_on_alone():
    ppo = rl.PPO(SyncVectorEnv([Corridor]), rollout=16, hidden=[4]).learn(40)
    before = ppo.policy._state.weights.copy()
    twins = [copy.deepcopy(ppo), pickle.loads(pickle.dumps(ppo))]
    first, second = (twin.learn(40).policy._state.weights for twin in twins)
    assert np.array_equal(first, second)
    assert not np.array_equal(first, before)
    assert np.array_equal(ppo.policy._state.weights, before)


def test_the_defaults_solve_cartpole():
    ppo = rl.PPO(gym.make_vec("CartPole-v1", 8), seed=0).learn(25_000)
    assert mean_return(ppo, "CartPole-v1", 20) >= 475


@pytest.mark.slow
def test_the_defaults_swing_the_pendulum_up():
    ppo = rl.PPO(gym.make_vec("Pendulum-v1", 8), seed=0).learn(100_000)
    assert mean_return(ppo, "Pendulum-v1", 20) >= -250


def test_a_seed_repeats_bit_for_bit(slow_device):
    def weights(seed):
        ppo = rl.PPO(
            gym.make_vec("Pendulum-v1", 8), seed, slow_device, rollout=64, epochs=2, hidden=[8]
        )
        assert ppo.learn(130).device_.startswith(slow_device)
        return ppo.policy._state.weights

    assert np.array_equal(weights(1), weights(1))
    assert not np.array_equal(weights(1), weights(2))


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
def test_an_onnx_export_acts_alike_in_onnx_runtime(name, tmp_path):
    ppo = rl.PPO(envs := gym.make_vec(name, 8), rollout=256).learn(600)
    ppo.export_onnx(tmp_path / "policy.onnx")
    seen, session = envs.reset(seed=0)[0], onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    (found,) = session.run(["output"], {"obs": seen, "state_ins": np.zeros(1, np.float32)})
    np.testing.assert_allclose(found.ravel(), ppo.predict(seen).ravel(), atol=1e-5)


def test_the_bar_shows_the_steps_and_the_mean_return(capsys):
    rl.PPO(SyncVectorEnv([Corridor])).learn(8.0, progress=True)
    assert "#] 8 steps, mean return 51 " in capsys.readouterr().err


def test_a_clone_of_a_good_player_stays_good_under_ppo(tmp_path):
    envs, seen = gym.make_vec("CartPole-v1", 8), []
    now, random = envs.reset(seed=0)[0], np.random.default_rng(0)
    for _ in range(200):
        seen.append(now)
        now = envs.step((now @ [0.1, 0.5, 5, 1] + random.normal(0, 0.3, 8) > 0).astype(int))[0]
    x = np.concatenate(seen)
    rl.PPO(envs).imitate(x, x @ [0.1, 0.5, 5, 1] > 0).save(tmp_path / "clone")
    ppo = rl.PPO(envs, policy=kpcore.load(tmp_path / "clone")).learn(6200)
    assert np.mean(ppo.episode_returns_) > 400
    assert mean_return(ppo, "CartPole-v1", 10) >= 475


def test_a_nan_from_one_environment_warns_once_and_the_others_learn():
    def broken():
        return gym.wrappers.TransformReward(Corridor(), lambda _: np.nan)

    ppo = rl.PPO(SyncVectorEnv([Corridor, broken]), rollout=32, hidden=[4])
    with pytest.warns(UserWarning, match="Agent 1: its reward is nan") as caught:
        ppo.learn(100)
    assert len(caught) == 1
    assert ppo.policy._state.tensors["return.mean"] > 10


MISTAKES = [
    (lambda: rl.PPO(gym.make("CartPole-v1")), "make_vec"),
    (lambda: rl.PPO(gym.make_vec("FrozenLake-v1")).predict([3, 16]), r"in Discrete\(16\)"),
    (lambda: rl.PPO(gym.make_vec("Blackjack-v1")).predict(([3], [4])), "observation.2 in"),
    (
        lambda: rl.PPO(
            SyncVectorEnv([Corridor]), device="gpu", policy=rl.Policy(1, rl.Discrete(2))
        ),
        "'gpu'",
    ),
    (lambda: rl.PPO(SyncVectorEnv([lambda: Corridor(0, spaces.Text(3))])), "action space"),
    (lambda: rl.PPO(SyncVectorEnv([Corridor]), policy=mixed("cpu")), "made for them"),
    (lambda: rl.PPO(SyncVectorEnv([Corridor]), n_steps=5), "'rollout'"),
    (lambda: rl.PPO(SyncVectorEnv([Corridor])).learn(0), "total_timesteps is 0"),
    (lambda: rl.PPO(SyncVectorEnv([Corridor])).imitate([[0]], [2]), "Row 0.*from 0 to 1"),
    (lambda: rl.PPO(SyncVectorEnv([Corridor])).imitate([[0]], [0, 1]), "2 actions"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[text for _, text in MISTAKES])
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_a_run_whose_updates_all_do_harm_is_an_error():
    ppo = rl.PPO(gym.make_vec("Pendulum-v1", 8), device="cpu", rollout=256, learning_rate=1)
    before = ppo.policy._state
    with pytest.raises(DivergenceError, match="worse"):
        ppo.learn(800)
    with pytest.raises(DivergenceError, match="worse"):
        ppo.imitate(np.eye(3), np.zeros((3, 1)), epochs=1)
    assert ppo.policy._state is before
