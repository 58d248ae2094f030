"""Large and compressed weights in Godot. The cases themselves are in cases/weights.gd."""

import json

import numpy as np
import pytest
from godot.harness import Project
from godot.renderer import SMALL_WINDOW, without_python
from onnx_kit import as_bytes, loaded, tied

from kpcore.bake import bake_project


def save_models(folder):
    models = {weights: loaded(tied(), weights=weights) for weights in ("float16", "int8", "int4")}
    models |= {"float32": loaded(tied()), "large": loaded(tied(words=1030, width=384))}
    other = models["other"] = loaded(tied(), weights="int4")
    other._network.weights["up codes"] = other._network.weights["up codes"][::-1].copy()
    answers = {}
    for name, model in models.items():
        model.save(folder / f"{name}.kpmodel")
        answers[name] = model.run({"ids": np.arange(5)})["scores"].ravel().tolist()
    assert not np.allclose(answers["other"], answers["int4"], atol=0.01)
    (folder / "answers.json").write_text(json.dumps(answers))


def test_with_python(project):
    save_models(project.folder)
    project.case("weights", "all", "cpu", "that_")


@pytest.mark.usefixtures("xvfb")
def test_on_the_renderer_and_in_plain_gdscript(project, full):
    save_models(project.folder)
    names = ("float16", "int8", "int4", "large") if full else ("int4",)
    bake_project(project.folder, [project.folder / f"{name}.kpmodel" for name in names])
    without_python(project).case(
        "weights", "all", "auto", "that_(each|models)" if full else "that_models"
    )
    chosen = "that_|when_large_that_plans" if full else "that_models"
    project.case("weights", "all", "renderer", chosen, engine=SMALL_WINDOW, window=True)


@pytest.mark.usefixtures("xvfb")
@pytest.mark.slow
def test_training_a_large_network_on_the_renderer(project):
    save_models(project.folder)
    chosen = "when_large_that_new"
    project.case("weights", "all", "renderer", chosen, engine=SMALL_WINDOW, window=True)


@pytest.mark.usefixtures("xvfb")
@pytest.mark.slow
def test_matrices_that_are_larger_than_a_buffer(project):
    model, path = loaded(tied(words=50_257, width=768)), project.folder / "vast.kpmodel"
    model.save(path)
    scores = model.run({"ids": [3, 50_256]})["scores"].ravel().tolist()
    (project.folder / "answers.json").write_text(json.dumps({"vast": scores}))
    bake_project(project.folder, [path])
    without_python(project).case(
        "weights", "all", "renderer", "when_vast", engine=SMALL_WINDOW, window=True
    )


@pytest.mark.slow
def test_the_import_dock_sets_the_format_and_the_bounds(editor, tmp_path):
    project = Project(editor, tmp_path / "game")
    save_models(project.folder)
    for name in ("float32", "int4"):
        (project.folder / f"{name}.onnx").write_bytes(as_bytes(tied()))
    settings = '[remap]\nimporter="kompute.onnx"\n\n[params]\nweights="int4"\n'
    settings += 'max_lengths=Dictionary[String, int]({"batch": 4})\n'
    (project.folder / "int4.onnx.import").write_text(settings)
    project.run("--import")
    project.case("weights", "imported")
