"""Baked plans under Xvfb, and in plain GDScript. The cases themselves are in cases/."""

import json
import shutil

import numpy as np
import pytest
from godot.renderer import ON_SCREEN, THREADED, THREADED_NOISE, VALIDATED, without_python
from onnx_kit import loaded, model_of
from support import FIXTURES

import kpcore
from kpcore import nn
from kpcore.bake import bake_project
from kpcore.bake.project import name_of, requests
from kpcore.modelfile import read_model_file

RANDOM = np.random.default_rng(0)
ROWS = (RANDOM.normal(size=(90, 5)) * [1, 30, 0.1, 1, 1] + [0, 500, 0, 0, 0]).astype(np.float32)
LABELS = np.digitize(ROWS[:, 0] + 10 * ROWS[:, 2] + RANDOM.normal(size=90), [-1, 1])
IMAGES = RANDOM.normal(size=(12, 1, 6, 6)).astype(np.float32)
# For each run: the rows, the targets, the node's settings, and the same for nn.Trainer.
RUNS = {
    "dense": (
        ROWS,
        LABELS,
        {"normalize": True, "learning_rate": 0.01, "clip_norm": 0.5},
        {"loss": "cross_entropy", "optimizer": nn.Adam(0.01), "clip_norm": 0.5, "normalize": True},
    ),
    "seeing": (
        IMAGES,
        IMAGES[:, 0, 0, :2],
        {"optimizer": "sgd", "learning_rate": 0.02, "loss": "huber", "weight_decay": 0.1},
        {"loss": "huber", "optimizer": nn.SGD(0.02, 0.9, 0.1)},
    ),
}


def networks():
    dense = [nn.Linear(5, 9), nn.LayerNorm(9), nn.GELU(), nn.Dropout(0.2), nn.Linear(9, 3)]
    seeing = [nn.Conv2d(1, 2, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 2)]
    return {
        "dense": nn.Sequential(*dense, device="cpu"),
        "seeing": nn.Sequential(*seeing, input_shape=(1, 6, 6), device="cpu"),
    }


def imported_policy():
    """Two outputs, one of integers, and a dummy input that is only handed back."""
    weights = {"w": RANDOM.normal(size=(3, 5)) / 500, "b": RANDOM.normal(size=3)}
    graph = """
        (float[batch, 5] obs, float[batch] state)
            => (float[batch, 3] scores, int64[batch] best, float[batch] state_out) {
            sums = Gemm<transB = 1>(obs, w, b)
            scores = Tanh(sums)
            best = ArgMax<axis = 1, keepdims = 0>(scores)
            state_out = Identity(state)
        }"""
    return loaded(model_of(graph, **{name: np.float32(data) for name, data in weights.items()}))


@pytest.fixture
def stocked(project):
    """A project with models, their plans and kpcore's answers, and with no Python."""
    folder, given, paths = project.folder, {}, []
    for name, model in networks().items():
        rows, targets, settings, recipe = RUNS[name]
        paths += [folder / f"{name}.kpmodel", folder / f"{name}_trained.kpmodel"]
        model.save(paths[-2])
        trainer = nn.Trainer(model, batch_size=32, **recipe).fit(rows, targets, epochs=4)
        model.save(paths[-1])
        given[name] = {
            "rows": rows.ravel().tolist(),
            "targets": targets.ravel().tolist(),
            "settings": settings | {"batch_size": 32, "epochs": 4},
            "losses": trainer.loss_history_.tolist(),
            "outputs": model.predict(rows).ravel().tolist(),
        }
    policy = imported_policy()
    paths.append(folder / "imported.kpmodel")
    policy.save(paths[-1])
    given["imported"] = {k: v.ravel().tolist() for k, v in policy.run({"obs": ROWS}).items()}
    logistic = kpcore.LogisticRegression(device="cpu").fit(ROWS, LABELS)
    logistic.save(folder / "logistic.kpmodel")
    given["chances"] = logistic.predict_proba(ROWS).ravel().tolist()
    (folder / "given.json").write_text(json.dumps(given))
    bake_project(folder, paths, batch_sizes=[32])
    return without_python(project)


@pytest.mark.usefixtures("xvfb")
def test_results_match_kpcores_without_python(stocked, full):
    kinds = list(RUNS) if full else ["dense"]
    stocked.case("renderer", "matching_kpcore", ",".join(kinds), engine=VALIDATED, window=True)
    for name, labels, settings in [
        ("many", LABELS, {}),
        ("two", np.where(LABELS > 0, "ü", "a"), {}),
        ("gd", LABELS, {"solver": "gd", "learning_rate": 1e-6, "iterations": 9, "l2": 0.5}),
    ]:
        wanted = kpcore.LogisticRegression(device="cpu", **settings).fit(ROWS, labels)
        found = kpcore.load(stocked.folder / f"{name}_from_godot.kpmodel", "cpu")
        assert found.get_params() == wanted.get_params()
        np.testing.assert_array_equal(found.classes_, wanted.classes_)
        np.testing.assert_allclose(found.predict_proba(ROWS), wanted.predict_proba(ROWS), atol=2e-3)
        np.testing.assert_allclose(found.loss_history_[:5], wanted.loss_history_[:5], rtol=1e-3)
    for name in kinds:
        rows = RUNS[name][0]
        found = kpcore.load(stocked.folder / f"{name}_from_godot.kpmodel", "cpu")
        wanted = kpcore.load(stocked.folder / f"{name}_trained.kpmodel", "cpu")
        assert repr(found) == repr(wanted)
        np.testing.assert_allclose(found.predict(rows), wanted.predict(rows), atol=1e-3)


@pytest.mark.parametrize("renderer", ["headless", "compatibility"])
def test_models_predict_with_neither_python_nor_a_device(stocked, renderer, request):
    # Only an imported model needs a plan for this.
    kept = name_of(next(requests(read_model_file(stocked.folder / "imported.kpmodel"), ())))
    for plan in (stocked.folder / "kompute_plans").glob("*.kpplan"):
        if plan.name != kept:
            plan.unlink()
    if renderer == "headless":
        stocked.case("renderer", "plain_gdscript")
        return
    request.getfixturevalue("xvfb")
    engine = ["--rendering-method", "gl_compatibility", "--rendering-driver", "opengl3"]
    stocked.case("renderer", "plain_gdscript", engine=engine, window=True, tolerated=["V-Sync"])


@pytest.mark.usefixtures("xvfb")
def test_the_logistic_node_behaves_as_it_does_with_python(project, full):
    bake_project(project.folder)
    threaded = {"engine": THREADED, "window": True, "tolerated": THREADED_NOISE}
    skipped = "quitting" if full else "quitting|every|changing|nodes|predict|a_div"
    without_python(project).each("training", "renderer", skipped, **threaded)
    if full:
        project.each("training", "renderer", "quitting", **ON_SCREEN)
        project.case("training", "quitting_during_training", "renderer", **ON_SCREEN)
        project.each("data", "auto", **ON_SCREEN)


@pytest.mark.usefixtures("xvfb")
def test_the_network_node_behaves_as_it_does_with_python(project, full):
    chosen = "that_" if full else "that_(?!the_loss|a_ring|labels_keep|patience)"
    project.case("network", "all", "renderer", chosen, **ON_SCREEN)


@pytest.mark.usefixtures("xvfb")
def test_many_nodes_log_nothing(project, full):
    project.case("renderer", "many_turns_in_one_submission", **ON_SCREEN)
    if full:
        project.case("renderer", "many_nodes_train_at_once", **ON_SCREEN)


@pytest.mark.usefixtures("xvfb")
def test_plans_of_another_version(project):
    model = shutil.copy(FIXTURES / "baked-v1.kpmodel", project.folder / "stored.kpmodel")
    built_in, stored = bake_project(project.folder, [model])
    shutil.copy(FIXTURES / "baked-v4.kpplan", stored)
    current = built_in.read_bytes()
    built_in.write_bytes(current[:8] + b"\x07" + current[9:])
    project.case("renderer", "a_stale_plan_is_refused_until_python_comes", **ON_SCREEN)
    assert built_in.read_bytes() == current
    assert stored.read_bytes() == (FIXTURES / "baked-v4.kpplan").read_bytes()
