"""Files that an earlier release wrote give the values that they gave then."""

import json

import numpy as np
import pytest
from bake.kit import flat, losses, predicted, record, trained
from support import ROOT

import kpcore
from kpcore import nn
from kpcore.bake import Replay, bake_again
from kpcore.bake.file import Baked
from kpcore.modelfile import read_model_file

FIXTURES = ROOT / "tests" / "fixtures"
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
        baked = Baked.from_bytes(path.with_suffix(".kpplan").read_bytes(), name)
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


@pytest.mark.parametrize("name", ["baked", "imported-dense"])
def test_a_plan_that_predicts(name):
    given, replay = VALUES["predicted"][name], Replay(FIXTURES / f"{name}-v1.kpplan")
    found = predicted(replay, tensors_of(name), np.tile(floats(given["rows"]), (8, 1)))
    assert_close(found, given["outputs"] * 8)


def test_a_plan_that_trains():
    rows, targets, _ = nn.load_dataset(FIXTURES / "numbers-v1.kpdata")
    _, found = trained(Replay(FIXTURES / "train-v1.kpplan"), tensors_of("baked"), rows, targets, 3)
    assert_close(found, VALUES["train"]["losses"])


def test_the_built_in_plans():
    given, name = VALUES["builtin"], "logistic gd 512 2 2"
    replay = Replay(FIXTURES / "builtin-v1.kpplan")
    facts, executor = replay.facts["logistic"] | replay.plans[name].facts, replay.load(name)
    settings = {"rows": 8, "classes": 2, "iterations": 4, "learning_rate": 0.1}
    executor.write("control", record(facts["control"], facts["control_bytes"], **settings))
    (chunk,) = facts["chunks"]
    executor.write(chunk["buffer"], floats(given["rows"]))
    executor.write(chunk["buffer"], floats(np.greater(given["labels"], 0)), chunk["labels"])
    executor.run("prepare")
    executor.run("step", 6)
    found = executor.read("control", np.float32, 5, facts["control"]["losses"][0])
    assert_close(found[1:], given["losses"])


def test_plans_that_act_and_learn():
    given, tensors = VALUES["predicted"]["policy"], tensors_of("policy")
    acting, learning = (Replay(FIXTURES / f"{kind}-v1.kpplan") for kind in ("act", "learn"))
    vectors = {name: flat(tensors, layout) for name, layout in acting.facts["vectors"].items()}

    facts, executor = acting.plans["act 16"].facts, acting.load("act 16")
    for name, data in (vectors | {"request": floats([0, 0], *given["rows"])}).items():
        executor.write(facts["buffer"], data, facts[name])
    executor.run("act")
    assert_close(executor.read(facts["buffer"], np.float32, 16, facts["actions"]), given["outputs"])

    facts, executor = learning.facts | learning.plans["imitate"].facts, learning.load("imitate")
    settings = facts["fixed"] | {"rows": 1}
    executor.write("control", record(facts["control"], facts["control_bytes"], **settings))
    examples = floats(given["rows"][0], VALUES["learn"]["shown"])
    tuning = floats(*(value for _, value in facts["tuning"]))
    parts = {"examples": examples, "count": floats(1), "tuning": tuning}
    for name, data in (vectors | parts).items():
        executor.write(facts["buffer"], data, facts["places"][name])
    for _ in range(3):
        executor.run("prepare")
        executor.run("step")
    assert_close(losses(executor, facts, 3), VALUES["learn"]["losses"])


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.kpplan")), ids=lambda path: path.stem)
def test_a_plan_can_be_baked_again(path):
    old, new = (Baked.from_bytes(c, "") for c in (path.read_bytes(), bake_again(path.read_bytes())))
    assert new.request == old.request
    assert {name for name in old.blobs if name.startswith("plan/")} <= new.blobs.keys()
