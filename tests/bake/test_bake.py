"""Baked files: their format, `kpcore bake`, and replaying them through kpcore's executor."""

import io

import numpy as np
import pytest
from bake.kit import flat, predicted, trained
from support import FIXTURES, saved

from benchmarks import renderer_replay
from kpcore import nn
from kpcore.bake import Replay, bake, bake_again, bake_project, file
from kpcore.bake.project import requests
from kpcore.cli import main
from kpcore.errors import InputError, ModelFileError
from kpcore.modelfile import read_model_file

ROWS = np.random.default_rng(0).normal(size=(16, 3)).astype(np.float32)


def requests_for(model, *batch_sizes):
    return list(requests(read_model_file(io.BytesIO(saved(model))), batch_sizes))


@pytest.fixture
def game(tmp_path):
    (tmp_path / "project.godot").touch()
    nn.mlp([3, 8, 2], "tanh").save(tmp_path / "net.kpmodel")
    return tmp_path


@pytest.mark.parametrize("variant", ["", "fused48"])
def test_one_plan_serves_every_model_of_an_architecture(variant):
    first, second = (nn.mlp([3, 8, 2], "gelu", seed, "cpu") for seed in (1, 2))
    assert requests_for(first, 4) == requests_for(second, 4)
    assert requests_for(first) != requests_for(nn.mlp([3, 9, 2], "gelu"))
    assert requests_for(first) != requests_for(nn.mlp([3, 8, 2], "tanh"))
    replay = Replay(bake(requests_for(first)[0], saved(first)))
    found = predicted(replay, second.get_weights(), ROWS, variant)
    np.testing.assert_allclose(found, second.predict(ROWS).ravel(), atol=1e-5)


@pytest.mark.parametrize("variant", ["", "fused48"])
def test_a_replayed_training_matches_the_trainer(variant):
    model, targets = nn.mlp([3, 8, 2], "tanh", device="cpu"), ROWS[:, :2] ** 2
    replay = Replay(bake(requests_for(model, 4)[1], saved(model)))
    found, _ = trained(replay, model.get_weights(), ROWS, targets, 5, variant)
    nn.Trainer(model, "mse", nn.Adam(0.01), 4).fit(ROWS, targets, epochs=5)
    wanted = flat(model.get_weights())
    np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_another_version_is_refused_and_can_be_baked_again(monkeypatch):
    model = nn.mlp([3, 2], device="cpu")
    current = bake(requests_for(model)[0], saved(model))
    monkeypatch.setattr(file, "VERSION", 0)
    stale = bake(requests_for(model)[0], saved(model))
    monkeypatch.undo()
    with pytest.raises(ModelFileError, match=r"plan format 0.*Bake it again"):
        Replay(stale)
    assert bake_again(stale) == current


@pytest.mark.parametrize("keep", [0, 7, 20, 48, 500, -1])
def test_a_file_that_is_cut_short_is_refused(keep):
    with pytest.raises(ModelFileError, match=r"not a baked plan|damaged"):
        Replay((FIXTURES / "baked-v4.kpplan").read_bytes()[:keep])


def test_a_replay_needs_a_plan_and_vulkan():
    replay = Replay(FIXTURES / "baked-v4.kpplan")
    with pytest.raises(InputError, match="no plan 'fly'"):
        replay.load("fly")
    with pytest.raises(InputError, match="runs no SPIR-V"):
        replay.load("predict 1", "cpu")


def test_the_command(game, capsys):
    models = [str(game / "net.kpmodel"), str(FIXTURES / "logistic-v1.kpmodel")]
    assert main(["bake", str(game), *models, "--batch-size", "8"]) == 0
    kinds = sorted(path.stem.partition("-")[0] for path in (game / "kompute_plans").iterdir())
    # A new network may come to be scaled, and to take named rows.
    assert kinds == ["builtin", *["predict"] * 3, *["train"] * 3]
    assert capsys.readouterr().out.count("Baked ") == 7
    assert len(bake_project(game)) == 7


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent"], "holds no project.godot"),
        ([".", "absent.kpmodel"], "does not exist"),
        ([".", "net.kpmodel", "project.godot"], "damaged"),
        ([".", "net.kpmodel", "--batch-size", "0"], "batch size is 0"),
    ],
)
def test_a_command_that_fails_writes_nothing(game, capsys, monkeypatch, arguments, cause):
    monkeypatch.chdir(game)
    assert main(["bake", *arguments]) == 1
    assert cause in capsys.readouterr().err
    assert not (game / "kompute_plans").exists()


@pytest.mark.slow
def test_the_benchmark_feeds_baked_plans_all_that_they_need():
    """Each row is checked against numpy before it is timed."""
    _, rows = renderer_replay.measure("vulkan")
    baked = [what for _, what, _, _ in rows if what != renderer_replay.OWN]
    assert {what.partition(",")[0] for what in baked} == {"Logistic regression", "64-64-64-8"}
