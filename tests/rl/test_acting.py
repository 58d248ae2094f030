"""Policies decide as they should, wherever they run and wherever they are saved."""

import copy
import io
import pickle

import numpy as np
import pytest
from bake.kit import as_ports
from nn.kit import finish, normal, spoilt
from rl.kit import ACTIONS, mixed, opinionated, play
from support import FIXTURES, run_python

import kpcore
from kpcore import cli, rl
from kpcore.compiler.rl.acting import compile_acting, draws
from kpcore.errors import ModelFileError
from kpcore.modelfile import read_model_file
from kpcore.rl.actor import Actor
from kpcore.runtime import backends
from kpcore.runtime.session import Session

X = normal(40, 2)
FIXTURE = FIXTURES / "policy-v1.kpmodel"


@pytest.mark.parametrize("temperature", [0, 0.6])
def test_the_plan_and_the_shortcut_on_the_cpu_agree(temperature, device):
    seen = {"x": 2, "view": rl.Image((2, 5, 7)), "held": rl.Discrete(3)}
    state = opinionated("cpu", rl.Policy(seen, ACTIONS, hidden=[16], memory=8), 0.05)._state
    design, random = state.design, np.random.default_rng(0)
    given = {
        "x": np.hstack([normal(40, 72), random.integers(3, size=(40, 1))], dtype=np.float32),
        "forbidden": np.eye(5, dtype=np.float32)[random.integers(5, size=40)],
        "memory": normal(40, 8, seed=1),
    }
    drawing = {
        "uniform": draws(design, np.float32([0.37]), 40),
        "temperature": np.full((40, 1), temperature, np.float32),
    }
    wanted = ("actions", "probabilities", "next_memory")
    asked = given | drawing if temperature else given
    expected, _ = Actor(design).decide(state, asked, wanted, "cpu")
    backend = backends.choose(device, 0)
    session = Session(compile_acting(design, 64, backend.target), backend)
    session.write(as_ports(state.tensors, session.plan))
    session.write(given | {"key": 0.37, "temperature": temperature})
    session.run("act")
    for name, rows in session.read(*wanted).items():
        np.testing.assert_allclose(rows[:40], expected[name], atol=2e-3)


def test_every_choice_comes_as_often_as_its_chance_and_numbers_are_normal(slow_device):
    actions = {"pick": rl.Discrete(5, start=2), "free": rl.Continuous(2, -np.inf, np.inf)}
    policy, chances = (
        rl.Policy(1, actions, hidden=[1], device=slow_device),
        [0.1, 0.4, 0.05, 0.25, 0.2],
    )
    tensors = policy._state.tensors
    tensors["actor_2.bias"][:] = [*np.log(chances), 30, -7]
    tensors["spread"][0, 5:] = np.log([0.4, 1.9])
    first, second = (policy.predict(np.zeros((10_000, 1)), deterministic=False) for _ in "ab")
    assert policy.device_.startswith(slow_device)
    np.testing.assert_allclose(np.bincount(first[:, 0].astype(int))[2:] / 1e4, chances, atol=0.02)
    standard = (first[:, 1:] - [30, -7]) / [0.5, 2]
    np.testing.assert_allclose((abs(standard) < 1).mean(0), 0.683, atol=0.02)
    np.testing.assert_allclose(np.corrcoef(np.hstack([first, second]).T), np.eye(6), atol=0.04)
    assert len(np.unique(first[:, 1:], axis=0)) > 9990
    assert policy.predict([0]).tolist() == [3, 30, -7]


def test_actions_keep_within_their_bounds(slow_device):
    policy = rl.Policy(2, rl.Continuous(3, [-2, 1, 4], [6, np.inf, 4]), device=slow_device)
    actions = policy.predict(np.tile(X, (20, 1)), deterministic=False)
    assert actions.min(0).tolist() == [-2, 1, 4]
    assert actions.max(0)[[0, 2]].tolist() == [6, 4]


def test_observations_go_by_name_whatever_the_order_they_are_given_in():
    policy = opinionated("cpu")
    assert np.array_equal(policy.predict({"y": X[:, 1], "x": X[:, 0]}), policy.predict(X))
    assert policy.predict(np.empty((0, 2))).shape == (0, 4)


def test_a_loaded_policy_has_the_names_the_order_and_the_normalisation(slow_device, tmp_path):
    learner = rl.Learner(opinionated(slow_device), rollout=64, epochs=1)
    play(learner, 8)
    finish(learner.begin_update())
    learner.policy.save(tmp_path / "policy")
    loaded, expected = kpcore.load(tmp_path / "policy", slow_device), learner.policy.predict(X)
    assert list(loaded.actions.items()) == list(ACTIONS.items())
    assert list(loaded.observations) == ["x", "y"]
    assert np.array_equal(loaded._state.statistics, learner.policy._state.statistics)
    for twin in (loaded, copy.deepcopy(loaded), pickle.loads(pickle.dumps(learner.policy))):
        assert np.array_equal(twin.predict(X), expected)


def test_a_version_1_file_opens_and_can_be_inspected(capsys):
    found = kpcore.load(FIXTURE).predict([[-1, 1], [1, -1]])
    np.testing.assert_allclose(
        found, [[-1.0, 2.6962, 7.2702, 1.0], [1.0, 7.3141, 2.7126, 0.0]], atol=1e-3
    )
    assert cli.main(["inspect", str(FIXTURE)]) == 0
    assert "does turn: Discrete(choices=3, start=-1)" in capsys.readouterr().out


def test_a_file_with_a_sound_checksum_and_any_part_wrong_works_or_is_refused():
    refused = 0
    file = read_model_file(FIXTURE)
    for odd in spoilt(file):
        if odd.graph is file.graph:
            odd.write(stream := io.BytesIO())
            try:
                policy = kpcore.load(io.BytesIO(stream.getvalue()))
            except ModelFileError:
                refused += 1
            else:
                assert np.isfinite(policy.predict(X, deterministic=False)).all()
    assert refused > 100


def test_a_seed_decides_the_first_weights():
    weights = [rl.Policy(2, ACTIONS, hidden=[16], seed=seed)._state.weights for seed in (0, 1)]
    assert np.array_equal(weights[0], mixed("cpu")._state.weights)
    assert not np.array_equal(*weights)


def test_only_those_who_use_gymnasium_need_it():
    result = run_python(
        "-c",
        "import sys; sys.modules['gymnasium'] = sys.modules['onnx'] = None\n"
        "from kpcore import rl\n"
        "print(rl.Learner(rl.Policy(1, rl.Discrete(1, start=7))).decide([5], [[0]]))",
    )
    assert result.stdout == "[7]\n", result.stderr
