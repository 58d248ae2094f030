"""The addon beside a real py4godot. It is in no registry, so PY4GODOT must name a build."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from devkit import debian
from devkit.shell import ROOT
from godot import exporting, onnx_files
from godot.harness import Project, complaints

from kpcore.godot_install import install

EXTENSIONS = ["addons/py4godot/python.gdextension", "addons/kompute/kompute.gdextension"]
# py4godot prints these in any project: the last at its first import, and the others at exit.
ITS_OWN_ERRORS = [
    "leaked at exit",
    "still in use at exit",
    "Pages in use exist at exit",
    "Index p_idx = 1 is out of bounds",
]
both_orders = pytest.mark.parametrize("order", [1, -1], ids=["py4godot first", "kompute first"])

pytestmark = pytest.mark.skipif(
    not os.environ.get("PY4GODOT"), reason="PY4GODOT does not name py4godot's addon folder"
)


@pytest.fixture(scope="module")
def shared(editor, tmp_path_factory):
    folder = tmp_path_factory.mktemp("py4godot")
    project = Project(editor, folder / "game")
    shutil.copytree(os.environ["PY4GODOT"], project.folder / "addons" / "py4godot", symlinks=True)
    assert "share py4godot's Python" in install(project.folder)
    # With no Python of its own to start, the addon can succeed only by joining.
    (project.addon / "python.cfg").unlink()
    for example in (ROOT / "godot_demo" / "py4godot").glob("example.*"):
        shutil.copy(example, project.folder)
    with (project.folder / "example.tscn").open("a") as scene:
        scene.write('device = "vulkan"\n')
    yield project
    shutil.rmtree(folder)  # With an export, it weighs about 1 GB.


def check_the_example_ran(log):
    assert "kpcore predicts [0, 1]" in log
    assert "the node predicts [0, 1]" in log
    assert "the node trained on vulkan" in log


@pytest.mark.parametrize("in_venv", [False, True], ids=["plain", "venv on PATH"])
@both_orders
def test_a_python_script_uses_kpcore_and_drives_the_node(shared, order, in_venv):
    shared.load_extensions(*EXTENSIONS[::order])
    path = [os.path.dirname(sys.executable), os.defpath] if in_venv else [os.defpath]
    log = shared.run("res://example.tscn", tolerated=ITS_OWN_ERRORS, PATH=os.pathsep.join(path))
    check_the_example_ran(log)


@pytest.mark.parametrize(
    "case",
    [
        "training quitting_during_training vulkan",
        "training a_second_train_cancels_the_first vulkan",
        "network all vulkan that_it_learns",
        "brain learning cpu learns_all",
    ],
)
@both_orders
def test_gdscript_trains_in_its_interpreter(shared, order, case):
    shared.load_extensions(*EXTENSIONS[::order])
    shared.case(*case.split(), tolerated=ITS_OWN_ERRORS)


def test_the_editor_imports_onnx_files(shared):
    shared.load_extensions(EXTENSIONS[1])  # As the install leaves a new project.
    models = shared.folder / "models"
    models.mkdir()
    onnx_files.save_all(models)
    for name in ("renamed.onnx", "renamed.data", "pair.onnx"):
        shutil.move(models / name, shared.folder)
    shutil.rmtree(models)
    shared.run("--import", tolerated=ITS_OWN_ERRORS)
    shared.case("onnx", "imported", tolerated=ITS_OWN_ERRORS)


def test_the_example_runs_in_an_exported_game(shared, template):
    shared.load_extensions(*EXTENSIONS)
    settings = shared.folder / "project.godot"
    before = settings.read_text()
    plugins = 'enabled=PackedStringArray("res://addons/py4godot/plugin.cfg", '
    text = before.replace("cases/runner", "example").replace("enabled=PackedStringArray(", plugins)
    settings.write_text(text)
    game = shared.folder.parent / "out" / "game.x86_64"
    options = {"custom_template/release": template}
    try:
        code, log = exporting.export(shared, "Linux", game, options, exclude_filter="cases/*")
    finally:
        settings.write_text(before)
    # Which licences lie beside py4godot's Python depends on who built it.
    licences = ["No licence was found", "completed with warnings"]
    assert (code, complaints(log, ITS_OWN_ERRORS + licences)) == (0, []), log
    debian.make_portable(game)
    game = exporting.move(game)
    driver = next(Path(exporting.DRIVERS).glob("lvp_icd*.json"))
    # py4godot crashes in a folder with an accent in its name unless the locale is UTF-8.
    session = exporting.play(game, VK_DRIVER_FILES=str(driver), LANG="C.UTF-8")
    errors = complaints(session.log, ITS_OWN_ERRORS + exporting.HOMELESS)
    assert (session.code, errors) == (0, []), session.log
    check_the_example_ran(session.log)
    assert session.borrowed(game.parent) == set()
