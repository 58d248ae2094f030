"""The addon beside a real py4godot. It is in no registry, so PY4GODOT must name a build."""

import os
import shutil
import sys

import pytest
from devkit.shell import ROOT
from godot.harness import Project

from kpcore.godot_install import install

EXTENSIONS = ["addons/py4godot/python.gdextension", "addons/kompute/kompute.gdextension"]
# py4godot prints these at exit in any project.
ITS_OWN_LEAKS = ["leaked at exit", "still in use at exit", "Pages in use exist at exit"]

pytestmark = pytest.mark.skipif(
    not os.environ.get("PY4GODOT"), reason="PY4GODOT does not name py4godot's addon folder"
)


@pytest.fixture(scope="module")
def shared(editor, tmp_path_factory):
    project = Project(editor, tmp_path_factory.mktemp("py4godot") / "game")
    shutil.copytree(os.environ["PY4GODOT"], project.folder / "addons" / "py4godot", symlinks=True)
    assert "share py4godot's Python" in install(project.folder)
    # With no Python of its own to start, the addon can succeed only by joining.
    (project.addon / "python.cfg").unlink()
    for example in (ROOT / "godot_demo" / "py4godot").glob("example.*"):
        shutil.copy(example, project.folder)
    with (project.folder / "example.tscn").open("a") as scene:
        scene.write('device = "vulkan"\n')
    yield project
    shutil.rmtree(project.folder)  # It weighs 400 MB.


@pytest.mark.parametrize("in_venv", [False, True], ids=["plain", "venv on PATH"])
@pytest.mark.parametrize("order", [1, -1], ids=["py4godot first", "kompute first"])
def test_a_python_script_uses_kpcore_and_drives_the_node(shared, order, in_venv):
    shared.load_extensions(*EXTENSIONS[::order])
    path = [os.path.dirname(sys.executable), os.defpath] if in_venv else [os.defpath]
    log = shared.run("res://example.tscn", tolerated=ITS_OWN_LEAKS, PATH=os.pathsep.join(path))
    assert "kpcore predicts [0, 1]" in log
    assert "the node predicts [0, 1]" in log
    assert "the node trained on vulkan" in log


@pytest.mark.parametrize("name", ["quitting_during_training", "a_second_train_cancels_the_first"])
def test_gdscript_trains_in_its_interpreter(shared, name):
    shared.case("training", name, "vulkan", tolerated=ITS_OWN_LEAKS)
