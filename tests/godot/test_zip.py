"""The addon's zip, unpacked into a new project, with no pip step and no Python to borrow."""

import shutil
import sys
import sysconfig
import zipfile

import pytest
import zip_addon
from devkit import debian, loader
from godot import exporting, onnx_files
from godot.exporting import export, play
from godot.harness import SETTINGS, Project, complaints, has_passed
from godot.neighbour import neighbour_in

import kpcore
from kpcore.godot_install.bundle.binaries import this_platform
from kpcore.godot_install.settings import with_plugin

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc"),
    pytest.mark.usefixtures("compiler"),
]
LEVEL = """[gd_scene format=3]
[ext_resource type="Script" path="res://addons/kompute/nodes/network.gd" id="1"]
[ext_resource type="Resource" path="res://policy.onnx" id="2"]
[ext_resource type="Resource" path="res://net.kpmodel" id="3"]
[node name="Level" type="Node"]
[node name="Imported" type="Node" parent="."]
script = ExtResource("1")
model = ExtResource("2")
device = "cpu"
[node name="Saved" type="Node" parent="."]
script = ExtResource("1")
model = ExtResource("3")
device = "cpu"
"""


@pytest.fixture(scope="module")
def project(editor, tmp_path_factory):
    folder = tmp_path_factory.mktemp("zip")
    loader.build()
    project = Project(editor, folder / "nëw project")
    (project.folder / "project.godot").write_text(SETTINGS)
    for made in ("addons", ".godot"):
        shutil.rmtree(project.folder / made)
    with zipfile.ZipFile(zip_addon.build(folder, this_platform())) as archive:
        archive.extractall(project.folder)
    (project.folder / "models").mkdir()
    model = kpcore.LogisticRegression(device="cpu").fit([[0, 0], [5, 5]], [0, 1])
    model.save(project.folder / "models" / "säved.kpmodel")
    kpcore.nn.Sequential(kpcore.nn.Linear(2, 3)).save(project.folder / "net.kpmodel")
    onnx_files.save_policy(project.folder / "policy.onnx")
    (project.folder / "level.tscn").write_text(LEVEL)
    project.run("--import")
    # What the user does under Project Settings.
    settings = project.folder / "project.godot"
    settings.write_bytes(with_plugin(settings.read_bytes()))
    yield project
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def game(project, template):
    """Exported by the zip's own Python, with only the scenes and scripts that it runs chosen."""
    game = project.folder.parent / "out" / "game.x86_64"
    chosen = [f"res://cases/{name}" for name in ("runner.tscn", "case.gd", "shipped.gd")]
    chosen.append("res://level.tscn")
    options = {"custom_template/release": template}
    code, log = export(
        project, "Linux", game, options, export_filter="resources", export_files=chosen
    )
    assert (code, complaints(log)) == (0, []), log
    debian.make_portable(game)
    return exporting.move(game)


def test_it_trains_with_its_own_python(project):
    arguments = ["--verbose", "--path", project.folder, "--", "hosting", "test_training_works"]
    session = play(
        project.godot,
        *arguments,
        "vulkan",
        HOME=str(project.folder.parent),
        GODOT_SILENCE_ROOT_WARNING="1",
    )
    assert (session.code, session.errors) == (0, []), session.log
    assert session.search_path
    engine = project.godot.resolve().parents[1]
    borrowed = session.borrowed(project.folder)
    assert all(path.is_relative_to(engine) and "python" not in path.name for path in borrowed)


@pytest.mark.slow
def test_its_export_holds_python_and_the_models(game):
    session = play(game, "--verbose", "--", "shipped", "test_all_that_it_uses_is_there")
    assert (session.code, session.errors) == (0, []), session.log
    assert has_passed(session.log)
    assert session.search_path
    assert session.borrowed(game.parent) == set()
    assert exporting.size_of(game.parent / "kompute_runtime") < 100e6
    assert list(game.parent.glob("kompute_runtime/*/licenses/python/LICENSE*"))


@pytest.mark.slow
def test_its_export_shares_another_extensions_python(game, tmp_path):
    case = ["shipped", "test_beside_another_extensions_python", tmp_path / "neighbour.gdextension"]
    # As with py4godot, it has a standard library and no packages.
    standard = sysconfig.get_path("stdlib")
    bare = {"PYTHONHOME": str(tmp_path), "PYTHONPATH": f"{standard}:{standard}/lib-dynload"}
    session = play(game, "--", *case, **neighbour_in(tmp_path) | bare)
    assert (session.code, session.errors) == (0, []), session.log
    assert has_passed(session.log)
    assert "shared: True undisturbed: True" in session.log
    (numpy,) = [path for path in session.mapped if "_multiarray_umath" in path.name]
    assert numpy.is_relative_to(game.parent)


def test_a_missing_model_is_one_error(game):
    (error,) = play(game, "--", "shipped", "test_asking_in_every_frame", "res://a.kpmodel").errors
    assert "res://a.kpmodel" in error


def test_a_missing_runtime_is_one_error(game):
    runtime = game.parent / "kompute_runtime"
    aside = runtime.rename(game.parent / "aside")
    try:
        (error,) = play(game, "--", "shipped", "test_training_in_every_frame").errors
    finally:
        aside.rename(runtime)
    assert "kompute_runtime" in error
