"""`kpcore godot install`, with no engine involved."""

import difflib
import sys
import tomllib

import pytest
from devkit.shell import ROOT

import kpcore
from kpcore.godot_install import install, pip

OURS = '"res://addons/kompute/plugin.cfg"'
ENABLING = f"\n[editor_plugins]\n\nenabled=PackedStringArray({OURS})\n"


@pytest.fixture
def game(tmp_path):
    (tmp_path / "project.godot").write_text("config_version=5\n")
    return tmp_path


def test_it_ties_the_addon_to_this_python(game, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "/extra/päckages")
    assert sys.executable in install(game)
    configuration = (game / "addons/kompute/python.cfg").read_text()
    assert f'executable="{sys.executable}"' in configuration
    assert '"/extra/päckages"' in configuration
    assert "/python.cfg" in (game / "addons/kompute/.gitignore").read_text()


def test_installing_again_mends_the_addon_and_keeps_the_rest(game):
    (game / ".godot").mkdir()
    (game / ".godot/extension_list.cfg").write_text("res://other.gdextension")
    install(game)
    script = game / "addons/kompute/values/rows.gd"
    original = script.read_text()
    script.write_text("damaged")
    (game / "addons/kompute/notes.txt").write_text("mine")
    superseded = [game / "addons/kompute" / name for name in ("player/step.gd", "nodes/rows.gd")]
    for path in superseded:
        path.parent.mkdir(exist_ok=True)
        path.write_text("of an earlier version")
    install(game)
    assert not any(path.exists() for path in superseded)
    assert script.read_text() == original
    assert (game / "addons/kompute/notes.txt").read_text() == "mine"
    assert (game / "project.godot").read_text() == f"config_version=5\n{ENABLING}"
    assert (game / ".godot/extension_list.cfg").read_text().splitlines() == [
        "res://other.gdextension",
        "res://addons/kompute/kompute.gdextension",
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("config_version=5", f"config_version=5\n{ENABLING}"),
        ("\ufeffa=1\r\n", "\ufeffa=1\r\n" + ENABLING.replace("\n", "\r\n")),
        ("[editor_plugins]\nenabled=PackedStringArray()\n", f"PackedStringArray({OURS})\n"),
        ('[editor_plugins]\r\nenabled=PackedStringArray("ä)")\r\n', f'"ä)", {OURS})\r\n'),
        (
            '[editor_plugins]\n enabled = [\n"a",\n]\n[b]\nenabled=1\n',
            f'"a", {OURS}\n]\n[b]\nenabled=1\n',
        ),
        ('[a]\nb="\\"\n[editor_plugins]\nenabled=[]\n"\n', f'enabled=[]\n"\n{ENABLING}'),
        (f"[editor_plugins]\n;enabled=[{OURS}]\n[a]\nenabled=true\n", f"enabled=true\n{ENABLING}"),
    ],
)
def test_enabling_the_plugin_only_adds_to_the_settings(game, before, after):
    settings = game / "project.godot"
    settings.write_bytes(before.encode())
    install(game)
    install(game)
    text = settings.read_bytes().decode()
    assert text.endswith(after)
    edits = difflib.SequenceMatcher(None, before, text, autojunk=False).get_opcodes()
    assert {edit[0] for edit in edits} == {"equal", "insert"}


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"[editor_plugins]\nenabled=true\n", "Line 2 of"), ("a=1".encode("utf-16"), "UTF-16")],
)
def test_settings_that_cannot_be_understood_are_left_alone(game, content, message):
    (game / "project.godot").write_bytes(content)
    with pytest.raises(kpcore.KomputeError, match=message):
        install(game)
    assert [path.read_bytes() for path in game.iterdir()] == [content]


@pytest.mark.parametrize("name", ["", "absent"])
def test_a_folder_that_is_no_project_is_left_alone(tmp_path, name):
    with pytest.raises(kpcore.KomputeError, match=r"holds no project\.godot"):
        install(tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_cannot_be_written(game):
    (game / "addons").write_text("a file in the way")
    with pytest.raises(kpcore.KomputeError, match="Could not install"):
        install(game)


@pytest.mark.skipif(sys.platform != "linux", reason="py4godot's layout differs")
def test_a_failed_download_keeps_py4godots_old_packages(game, monkeypatch):
    for platform in ("linux64", "linuxarm64"):
        python = game / f"addons/py4godot/cpython-3.14.3-{platform}/python"
        (python / "lib/python3.14/site-packages").mkdir(parents=True)
    old = game / "addons/kompute/packages/python3.14/numpy"
    old.mkdir(parents=True)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(game))
    with pytest.raises(kpcore.KomputeError, match=r"could not fetch packages .* Python 3\.14"):
        install(game)
    assert old.is_dir()


def test_other_pythons_get_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert sorted(pip.REQUIREMENTS) == sorted(project["dependencies"])
    assert project["optional-dependencies"]["onnx"] == [pip.ONNX]
