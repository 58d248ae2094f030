"""Images, choices and bodies, and policies that grow."""

import io

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from nn.kit import finish, normal, spoilt
from rl.kit import ACTIONS, opinionated
from support import reopened, saved

import kpcore
from kpcore import nn, rl
from kpcore.compiler.rl.observations import Pixels
from kpcore.compiler.target import Target
from kpcore.errors import InputError, ModelFileError
from kpcore.graph.value import variable
from kpcore.modelfile import read_model_file
from kpcore.rl.settings import Settings
from kpcore.runtime import backends
from kpcore.runtime.inference import Inference

SEEN = {"speed": 2, "view": rl.Image((2, 4, 5)), "held": rl.Discrete(3, start=1)}
GIVEN = {"speed": normal(9, 2), "view": normal(9, 2, 4, 5), "held": np.arange(9) % 3 + 1}


def residual(width):
    layer, activation = nn.Linear(width, width), nn.GELU()
    return nn.Model(lambda x: x + activation(layer(x)), width)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 1, 2), (1, 2, 2), (3, 7, 5)])
def test_bytes_keep_an_image_in_any_units_and_whole_bytes_exactly(shape, slow_device):
    image, x = Pixels("", shape), normal(4, *shape).reshape(4, shape[0], -1)
    x[1], x[2] = 1e6 + 1e5 * x[1], -3
    x[3] = np.random.default_rng(0).integers(256, size=x[3].shape)
    x[3, :, 0], x[3, :, -1] = 0, 255
    stored = image.packed(variable("x", x.shape))
    graph = [image.unpacked(stored, *image.summary(stored)[1:])]
    (found,) = Inference(graph, backends.choose(slow_device, 0)).run({"x": x})
    assert (abs(found - x) <= np.ptp(x, 2, keepdims=True) / 500).all()
    np.testing.assert_allclose(found[3], x[3], atol=1e-4)


def test_a_rollout_of_images_takes_a_third_of_the_room_and_fits_any_device():
    for side in (64, 84, 128):
        design = rl.Policy(rl.Image((3, side, side)), rl.Discrete(4))._state.design
        assert design.record_width < 0.34 * design.inputs
        for imitates in (False, True):
            plan = Settings().compile(design, imitates, Target())
            assert max(plan.buffers.values()) <= 128 << 20


class Spot(gym.Env):
    """Pays for naming the half of a noisy picture in which three pixels are redder."""

    observation_space = gym.spaces.Box(0, 255, (12, 12, 3), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        picture = self.np_random.integers(100, 110, (12, 12, 3), np.uint8)
        row, self._column = self.np_random.integers(12, size=2)
        picture[row // 3 * 3 :][:3, self._column, 0] = 200
        return picture, {}

    def step(self, action):
        return np.zeros((12, 12, 3), np.uint8), float(action == self._column // 6), True, False, {}


def test_a_gymnasium_image_is_learned_from(slow_device):
    envs = gym.vector.SyncVectorEnv([Spot] * 16, autoreset_mode="SameStep")
    ppo = rl.PPO(envs, device=slow_device, rollout=512, epochs=4).learn(6144)
    assert ppo.policy.observations == {"observation": rl.Image((12, 12, 3), channels_last=True)}
    assert np.mean(ppo.episode_returns_[-500:]) > 0.7
    picture = envs.reset()[0][0]
    assert ppo.predict(picture) == ppo.policy.predict(picture) == ppo.predict(picture[None])[0]


def test_more_images_than_a_plan_holds_are_all_imitated(monkeypatch):
    monkeypatch.setattr("kpcore.rl.settings.MOST_IMAGE_FLOATS", 400 * 160)
    envs = gym.vector.SyncVectorEnv([Spot] * 800)
    pictures = envs.reset(seed=0)[0]
    sides = pictures[..., 0].max(1).argmax(1) // 6
    ppo = rl.PPO(envs, device="cpu").imitate(pictures, sides, epochs=6)
    assert (ppo.predict(pictures) == sides)[:400].mean() > 0.95


@pytest.mark.parametrize(
    "body",
    [None, residual(5), nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU(), input_shape=(2, 4, 5))],
    ids=["none", "vector", "image"],
)
def test_every_layout_trains_saves_exports_and_grows(body, slow_device):
    policy = rl.Policy(SEEN, ACTIONS, hidden=[8], body=body, device=slow_device)
    learner, before = rl.Learner(policy, rollout=72, epochs=3), policy._state.tensors
    for _ in range(9):
        learner.reward(range(9), learner.decide(range(9), GIVEN)[:, 1])
        learner.truncate([0], {name: own[:1] for name, own in GIVEN.items()})
    finish(learner.begin_update(None))
    learned = policy._state.design.parameters.keys() - {"spread"}
    assert [n for n in learned if np.array_equal(before[n], policy._state.tensors[n])] == []

    expected = opinionated("cpu", policy, 0.1).predict(GIVEN)
    loaded = reopened(policy, slow_device)
    assert loaded.observations == SEEN
    assert np.array_equal(loaded.predict(GIVEN), expected)
    loaded.export_onnx(exported := io.BytesIO())
    rows = np.hstack([own.reshape(9, -1) for own in GIVEN.values()], dtype=np.float32)
    given = {"obs": rows, "state_ins": np.zeros(1, np.float32)}
    found = onnxruntime.InferenceSession(exported.getvalue()).run(None, given)[0]
    np.testing.assert_allclose(found, expected, atol=1e-3)

    more = {"map": (3, 3)} | ({} if policy._state.design.vector_body else {"health": 1})
    actions = {"fire": rl.Continuous(), **ACTIONS, "turn": rl.Discrete(4, start=-1)}
    grown = loaded.extended(more | SEEN, actions, memory=4)
    new = {"map": normal(9, 3, 3), "health": 1e4 * normal(9)}
    found = grown.predict(GIVEN | {name: new[name] for name in more})
    np.testing.assert_allclose(found, np.column_stack([np.zeros(9), expected]), atol=1e-4)


def test_a_new_image_cannot_take_the_body_of_an_old_one():
    body = nn.Sequential(nn.Flatten(), nn.Linear(16, 128), input_shape=(1, 4, 4))
    policy = rl.Policy({"old": (1, 4, 4)}, rl.Continuous(), body=body, device="cpu")
    with pytest.raises(InputError, match="after the old"):
        policy.extended({"new": (1, 4, 4), "old": (1, 4, 4)})
    grown, x = policy.extended({"old": (1, 4, 4), "new": (1, 4, 4)}), normal(3, 32)
    np.testing.assert_allclose(grown.predict(x), policy.predict(x[:, :16]), atol=1e-6)


def test_a_new_observation_gets_statistics_of_its_own_at_once():
    policy = rl.Policy(["x"], rl.Discrete(2), device="cpu")
    policy._state.tensors["input.count"][:] = 50_000
    policy._state.tensors["input.variance"][:] = 1
    learner = rl.Learner(policy.extended(["health", "x"]))
    learner.demonstrate([0] * 500, normal(500, 2) * [10, 1] + [5000, 0], [0] * 500)
    finish(learner.begin_imitation())
    tensors = learner.policy._state.tensors
    np.testing.assert_allclose(tensors["input.mean"][0], [5000, 0], atol=2)
    np.testing.assert_allclose(tensors["input.scale"][0], [0.1, 1], 0.1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda p: p.extended({"speed": 2}), r"Keep \['view', 'held'\]"),
        (lambda p: p.extended(SEEN | {"speed": 3}), r"Keep \['speed'\]"),
        (lambda p: p.predict(GIVEN | {"held": np.zeros(9)}), "whole number from 1 to 3"),
        (lambda p: rl.Image((1, 2, 3, 4)), "channels, height, width"),
        (lambda p: rl.Policy(SEEN, ACTIONS, body=residual(4)), r"\(2, 4, 5\), \(5,\)"),
        (
            lambda p: rl.Policy(2, ACTIONS, body=nn.Sequential(nn.Embedding(3, 2), input_shape=2)),
            "choice",
        ),
        (lambda p: p.predict(GIVEN, temperature=-1), "temperature"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make(rl.Policy(SEEN, ACTIONS, device="cpu"))


def test_a_file_with_any_part_wrong_works_or_is_refused(full):
    policy = rl.Policy(SEEN, rl.Discrete(2), hidden=[2], memory=2, body=residual(5), device="cpu")
    file, refused = read_model_file(io.BytesIO(saved(policy))), 0
    odd_ones = [odd for odd in spoilt(file) if odd.graph is file.graph]
    for odd in odd_ones[:: 1 if full else 7]:
        odd.write(stream := io.BytesIO())
        try:
            loaded = kpcore.load(io.BytesIO(stream.getvalue()), "cpu")
        except ModelFileError:
            refused += 1
        else:
            rows = np.ones((2, loaded._spaces.inputs))
            assert np.isfinite(rl.Learner(loaded, on_fault=print).decide([0, 1], rows)).all()
    assert refused > 20
