"""The exported demo, on a machine that has nothing installed for it."""

import contextlib
import re
import shutil
import sys
from pathlib import Path

import pytest
from devkit import debian, engine, loader, shipping
from godot import exporting
from godot.exporting import play

from kpcore.godot_install.bundle.binaries import LIBRARY_NAME, read_binary, this_platform

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc"),
    pytest.mark.usefixtures("xvfb", "compiler", "template"),
]
SELF_TEST = ("--verbose", "--", "--selftest")


@pytest.fixture(scope="module")
def screen():
    with exporting.screen() as variables:
        yield variables


def exported(editor, runtime, folder):
    loader.build()
    game = shipping.export_demo(editor, Path(sys.executable), runtime, folder / "out")
    yield exporting.move(game)
    shutil.rmtree(folder)  # It weighs up to 300 MB.


@pytest.fixture(scope="module")
def with_python(editor, tmp_path_factory):
    yield from exported(editor, "python", tmp_path_factory.mktemp("with"))


@pytest.fixture(scope="module")
def without_python(editor, tmp_path_factory):
    yield from exported(editor, "none", tmp_path_factory.mktemp("without"))


def runtime_of(game):
    return game.parent / "kompute_runtime" / this_platform()


def back_ends(session):
    assert (session.code, session.errors) == (0, []), session.log
    results = re.findall(r"^(\w+): accuracy ([\d.]+), back end (\w+)", session.log, re.MULTILINE)
    assert all(float(accuracy) >= 0.9 for _, accuracy, _ in results)
    return [(name, back_end) for name, _, back_end in results]


@contextlib.contextmanager
def replaced(path, content):
    aside = path.rename(path.with_name("aside"))
    try:
        if content is not None:
            path.write_bytes(content(aside.read_bytes()))
        yield
    finally:
        aside.replace(path)


def test_with_python_it_learns_and_borrows_nothing(with_python, screen):
    before = set(runtime_of(with_python).rglob("*"))
    session = play(with_python, *SELF_TEST, **screen)
    assert back_ends(session) == [
        ("Regression", "cpu"),
        ("Network", "cpu"),
        ("Regression", "vulkan"),
    ]
    assert session.borrowed(with_python.parent) == set()
    seen = [path.name for path in session.mapped if path.is_relative_to(runtime_of(with_python))]
    for part in ("libpython", "_multiarray_umath", "_cffi_backend"):
        assert any(name.startswith(part) for name in seen), seen
    assert session.search_path
    assert set(runtime_of(with_python).rglob("*")) == before


def test_without_python_it_learns_on_the_renderer(without_python, screen):
    session = play(without_python, *SELF_TEST, **screen)
    assert back_ends(session) == [("Regression", "renderer"), ("Network", "renderer")]
    assert session.borrowed(without_python.parent) == set()
    assert any("lvp" in path.name for path in session.mapped)
    assert not session.search_path
    assert not list(without_python.parent.glob("kompute*"))


def test_a_game_that_does_borrow_is_caught(project):
    case = ["--", "hosting", "test_training_works", "cpu"]
    variables = engine.environment(project.godot) | {"HOME": str(project.folder.parent)}
    variables.pop("DISPLAY", None)
    session = play(project.godot, "--verbose", "--path", project.folder, *case, **variables)
    borrowed = session.borrowed(project.folder)
    assert session.code == 0
    assert borrowed & session.search_path
    assert any(path.name.startswith("libpython") for path in borrowed)
    assert project.godot.resolve() in borrowed or not project.godot.is_relative_to(debian.PREFIX)


def test_the_players_python_variables_are_ignored(with_python, tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit")
    hostile = {"PYTHONHOME": "/nowhere", "PYTHONPATH": str(tmp_path), "PYTHONUTF8": "0"}
    assert back_ends(play(with_python, *SELF_TEST, LC_ALL="C", **hostile))


def test_the_runtime_is_small_whole_and_licensed(with_python):
    runtime = runtime_of(with_python)
    assert exporting.size_of(runtime) < 100e6
    libraries = {path.name: path for path in runtime.rglob("*") if LIBRARY_NAME.search(path.name)}
    binaries = [read_binary(path) for path in libraries.values()]
    needs = {name.partition(".so")[0] for it in binaries for name in set(it.needs) - set(libraries)}
    base = "libc libm libdl librt libutil libpthread libgcc_s libstdc++ libz ld-linux-x86-64"
    assert needs <= {*base.split(), "ld-linux-aarch64"}
    assert all("ORIGIN" in folder for it in binaries for folder in it.search_path)
    licences = {path.parent.name for path in (runtime / "licenses").rglob("*.txt")}
    assert {"python", "numpy", "cffi", "vulkan", "safetensors", "kpcore"} <= licences
    assert not list(runtime.glob("packages/*/onnx"))


def test_without_python_the_addon_is_small(without_python):
    files = exporting.unpack(without_python.with_suffix(".pck"))
    ours = [name for name in files if name.startswith(("addons/kompute/", "kompute_plans/"))]
    assert any(name.endswith(".kpplan") for name in ours)
    of_models = [name for name in ours if re.search(r"/(start|predict|train|act|learn)-", name)]
    assert sum(len(files[name]) for name in ours if name not in of_models) < 1.5e6
    # First weights are as large as the game makes its models.
    assert max(len(files[name]) for name in of_models if "/start-" not in name) < 0.1e6


def test_the_self_test_can_fail(without_python):
    session = play(without_python, *SELF_TEST)
    assert session.code == 1
    assert "Self-test FAILED" in session.log
    assert "without Python" in session.errors[0]


@pytest.mark.parametrize(
    ("pattern", "content", "cause"),
    [
        ("kompute_runtime", None, "runtime.json is missing"),
        ("kompute.*.so", None, "native library"),
        ("*/*/runtime.json", lambda old: b"[]", "runtime.json is damaged"),
        ("*/*/lib/encodings/utf_8.pyc", lambda old: bytes(len(old)), "utf_8.pyc is damaged"),
        ("*/*/libpython*", lambda old: old[:100_000], "is damaged"),
        ("*/*/packages/*/numpy/__init__.pyc", None, "numpy/__init__.pyc is missing"),
    ],
)
def test_a_damaged_game_says_so_and_does_not_crash(with_python, pattern, content, cause):
    with replaced(next(with_python.parent.glob(pattern)), content):
        session = play(with_python, "--", "--selftest")
    assert session.code == 1
    (error,) = session.errors
    assert cause in error
    assert "Install the game again" in error
