"""Finding, starting and joining Python, and going on without it."""

import os
import shutil
import sys
import venv

import pytest
from devkit import loader
from godot.neighbour import neighbour_in
from support import NO_DRIVER

KOMPUTE = "addons/kompute/kompute.gdextension"


def program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("name", ["python_starts_on_first_use", "mending_needs_no_restart"])
def test_starting(project, name):
    project.case("hosting", name)


def test_the_players_python_variables_are_ignored(project):
    hostile = {"PYTHONHOME": "/nowhere", "PYTHONPATH": "", "PYTHONUTF8": "0", "LC_ALL": "C"}
    project.case("data", "saving_and_loading", **hostile)


def test_a_project_that_the_editor_never_opened(project):
    (project.folder / ".godot" / "extension_list.cfg").unlink()
    project.case("hosting", "training_works", "cpu")


def test_no_driver(project):
    project.case("hosting", "no_driver", **NO_DRIVER)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("echo 'Fatal Python error' >&2; exit 1", "does not start .Fatal Python error"),
        ("echo hello", "does not start"),
        ("""echo '{"library": "/no/libpython.so", "home": "/"}'""", "/no/libpython.so"),
        ("""echo '{"library": "libm.so.6", "home": "/"}'""", "lacks the stable ABI"),
    ],
)
def test_a_broken_python(project, tmp_path, body, cause):
    project.name_python(program(tmp_path / "python", body))
    project.case("hosting", "start_fails", cause)


def test_a_python_that_is_gone(project):
    project.name_python("/no/such/python")
    project.case("hosting", "start_fails", "/no/such/python.*does not exist")


def test_a_python_without_kpcore(project, tmp_path):
    venv.create(tmp_path / "bäre", symlinks=True)
    project.name_python(tmp_path / "bäre" / "bin" / "python")
    project.case("hosting", "start_fails", "cannot import kpcore")


def test_no_configuration(project):
    (project.addon / "python.cfg").unlink()
    project.case("hosting", "start_fails", "No Python is set up")


def test_no_native_library(project):
    shutil.rmtree(project.addon / "bin")
    tolerated = ["dynamic library", "Error loading extension", "FileAccess::exists"]
    project.case("hosting", "start_fails", "native library", tolerated=tolerated)


def test_quitting_while_python_starts(project, tmp_path):
    project.case("hosting", "quitting_while_python_starts")
    project.name_python(program(tmp_path / "python", "exec sleep 1000"))
    project.case("hosting", "quitting_while_python_starts")


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("neighbour_first", [True, False])
def test_joining_a_running_interpreter(project, neighbour_first):
    variables = neighbour_in(project.folder)
    order = ["neighbour.gdextension", KOMPUTE]
    project.load_extensions(*(order if neighbour_first else reversed(order)))
    # With no Python of its own to start, the addon can succeed only by joining.
    (project.addon / "python.cfg").unlink()
    paths = os.pathsep.join(sys.path)
    log = project.case("hosting", "training_works", "vulkan", PYTHONPATH=paths, **variables)
    assert "shared: True undisturbed: True" in log


def test_the_extension_names_every_build():
    listed = (loader.ADDON / "kompute.gdextension").read_text()
    assert all(f'"bin/{target.library}"' in listed for target in loader.TARGETS.values())
