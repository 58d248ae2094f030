"""tools/dev.py: its usage, and how it chooses a Godot."""

import os
import subprocess
import sys

import pytest
from devkit import debian, engine
from devkit.shell import ROOT, SetupError


def dev(*arguments):
    # -S hides every installed package, as on a fresh machine.
    command = [sys.executable, "-S", ROOT / "tools" / "dev.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def program(path, version):
    path.write_text(f"#!/bin/sh\necho {version}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.delenv("GODOT", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(debian, "PREFIX", tmp_path / "not fetched")


def test_help_needs_only_the_standard_library():
    done = dev("--help")
    assert done.returncode == 0
    names = ("demo", "test", "setup", "godot", "bench", "export", "zip")
    assert all(f"  {name} " in done.stdout for name in names)


@pytest.mark.parametrize("arguments", [(), ("dance",)])
def test_a_wrong_command_prints_the_usage(arguments):
    done = dev(*arguments)
    assert done.returncode == 2
    assert "usage:" in done.stderr


@pytest.mark.usefixtures("bare_machine")
def test_a_named_godot_comes_before_one_on_the_path(tmp_path, monkeypatch):
    on_path = program(tmp_path / "godot", "4.6.stable")
    assert engine.obtain() == on_path
    monkeypatch.setenv("GODOT", str(program(tmp_path / "named", "4.10.1.stable")))
    assert engine.obtain() == tmp_path / "named"


@pytest.mark.usefixtures("bare_machine")
@pytest.mark.parametrize("name", ["old", "absent"])
def test_a_named_godot_that_will_not_do_is_refused(tmp_path, monkeypatch, name):
    program(tmp_path / "old", "4.5.1.stable")
    monkeypatch.setenv("GODOT", str(tmp_path / name))
    with pytest.raises(SetupError, match=r"not Godot 4\.6 or later"):
        engine.obtain()


@pytest.mark.usefixtures("bare_machine")
def test_where_none_can_be_fetched_it_says_what_to_install(tmp_path):
    program(tmp_path / "godot", "3.2.3.stable")
    with pytest.raises(SetupError, match=r"Install Godot 4\.6 or later"):
        engine.obtain()


def test_a_chosen_driver_is_kept(monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", "/mine.json")
    assert engine.environment(debian.PREFIX / "usr/bin/godot")["VK_DRIVER_FILES"] == "/mine.json"


@pytest.mark.parametrize(("ci", "outcome"), [("true", "1 failed"), ("", "1 skipped")])
def test_a_missing_tool_fails_in_ci_and_skips_elsewhere(tmp_path, ci, outcome):
    test = tmp_path / "test_it.py"
    test.write_text("from godot.harness import require\ndef test(): require(None, 'no Godot')\n")
    paths = os.pathsep.join(filter(None, sys.path))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", test],
        cwd=tmp_path,
        env=dict(os.environ, CI=ci, PYTHONPATH=paths),
        capture_output=True,
        text=True,
    )
    assert outcome in done.stdout
