"""Files that an earlier release wrote give the values that they gave then."""

import json

import numpy as np
import pytest
from bake.kit import as_ports, losses, predicted, trained
from support import FIXTURES

import kpcore
from kpcore import nn
from kpcore.bake import Replay, bake_again
from kpcore.bake.file import VERSION, Baked
from kpcore.modelfile import read_model_file

VALUES = json.loads((FIXTURES / "values-v1.json").read_text())


def tensors_of(name):
    return read_model_file(FIXTURES / f"{name}-v1.kpmodel").tensors


def floats(*parts):
    """Side by side."""
    return np.hstack(parts).astype(np.float32)


def assert_close(found, wanted):
    np.testing.assert_allclose(np.ravel(found), np.ravel(wanted), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", VALUES["predicted"])
def test_a_model(name, tmp_path):
    given, path = VALUES["predicted"][name], FIXTURES / f"{name}-v1.kpmodel"
    if name == "start":
        baked = Baked.from_bytes(bake_again(path.with_suffix(".kpplan").read_bytes()), name)
        (path := tmp_path / name).write_bytes(baked.blobs["model"])
    model, rows = kpcore.load(path, "cpu"), floats(given["rows"])
    rows = rows.reshape(len(given["rows"]), *getattr(model, "input_shape", [-1]))
    is_logistic = isinstance(model, kpcore.LogisticRegression)
    assert_close((model.predict_proba if is_logistic else model.predict)(rows), given["outputs"])


def test_a_data_set_of_numbers():
    rows, targets, labels = nn.load_dataset(FIXTURES / "numbers-v1.kpdata")
    assert_close(rows, VALUES["numbers"]["rows"])
    assert_close(targets, VALUES["numbers"]["targets"])
    assert labels == ()


@pytest.fixture(params=range(1, VERSION + 1))
def stored(request):
    """Opens a plan file of each version. An older one is baked again, as the editor does."""

    def replay(name):
        content = (FIXTURES / f"{name}-v{request.param}.kpplan").read_bytes()
        return Replay(content if request.param == VERSION else bake_again(content))

    return replay


@pytest.mark.parametrize("name", ["baked", "imported-dense"])
def test_a_plan_that_predicts(name, stored):
    given = VALUES["predicted"][name]
    found = predicted(stored(name), tensors_of(name), np.tile(floats(given["rows"]), (8, 1)))
    assert_close(found, given["outputs"] * 8)


def test_a_plan_that_trains(stored):
    rows, targets, _ = nn.load_dataset(FIXTURES / "numbers-v1.kpdata")
    _, found = trained(stored("train"), tensors_of("baked"), rows, targets, 3)
    assert_close(found, VALUES["train"]["losses"])


def test_the_built_in_plans(stored):
    given, session = VALUES["builtin"], stored("builtin").load("logistic gd 512 2 2")
    session.write({"rows": 8, "classes": 2, "iterations": 4, "learning_rate": 0.1})
    session.write({"x": given["rows"], "targets": np.greater(given["labels"], 0)})
    session.write({"sample_weights": np.ones(8)})
    session.run("prepare")
    session.run("step", 6)
    assert_close(session.read("losses")["losses"][1:5], given["losses"])


def test_plans_that_act_and_learn(stored):
    given, tensors = VALUES["predicted"]["policy"], tensors_of("policy")
    acting = stored("act").load("act 16")
    acting.write(as_ports(tensors, acting.plan) | {"x": given["rows"]})
    acting.run("act")
    assert_close(acting.read("actions")["actions"][:4], given["outputs"])

    learning = stored("learn").load("imitate")
    examples = floats(given["rows"][0], VALUES["learn"]["shown"])
    learning.write(as_ports(tensors, learning.plan) | {"examples": examples, "count": 1, "rows": 1})
    for _ in range(3):
        learning.run("prepare")
        learning.run("clipped_step")
    assert_close(losses(learning, 3), VALUES["learn"]["losses"])


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.kpplan")), ids=lambda path: path.stem)
def test_a_plan_that_is_baked_again_answers_the_same_request(path):
    old = Baked.from_bytes(path.read_bytes(), "", any_version=True)
    assert Baked.from_bytes(bake_again(path.read_bytes()), "").request == old.request
