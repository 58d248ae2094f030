"""The package works away from the checkout, installed from a wheel or from a git URL."""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest
from devkit import engine, loader
from devkit.shell import ROOT
from godot.harness import Project, require


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True, timeout=250
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a fresh clone would have it: with no loader built."""
    for package in ("build", "hatchling", "ziglang"):
        require(importlib.util.find_spec(package), f"{package} is not installed")
    require(shutil.which("git") and (ROOT / ".git").exists(), "this is not a git checkout")
    folder = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Snapshot"]):
        run(*git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from the source distribution, which proves that to be complete too."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, cwd=repository)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_shaders_and_addon_and_nothing_of_this_machine(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert wheel.name.endswith("-py3-none-any.whl")
    assert any(name.endswith(".spv") for name in names)
    loaders = {name.rpartition("/")[2] for name in names if "/files/bin/" in name}
    assert loaders == {target.library for target in loader.TARGETS.values()}
    assert "kpcore/godot_install/files/python/bridge/.gdignore" in names
    assert [name for name in names if "python.cfg" in name or "__pycache__" in name] == []


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.slow(when=lambda origin: origin == "git")
def test_an_installed_package_trains_in_godot(origin, wheel, repository, tmp_path):
    godot = engine.find()
    require(godot, "Godot 4.6 was not found")
    home = tmp_path / "vënv"
    venv.create(home, symlinks=True)
    python, kpcore = home / "bin" / "python", home / "bin" / "kpcore"
    # Dependencies are borrowed, so that no network is needed. The checkout is not: a folder named
    # in a .pth file does not have its own .pth files read.
    site = next(home.glob("lib/*/site-packages"))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    source = wheel if origin == "wheel" else f"git+{repository.as_uri()}"
    options = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    run(python, "-m", "pip", "install", *options, source, cwd=tmp_path)

    assert "vulkan:0" in run(kpcore, "doctor", cwd=tmp_path)

    project = Project(godot, tmp_path / "game")
    shutil.rmtree(project.addon)
    run(kpcore, "godot", "install", project.folder, cwd=tmp_path)
    configuration = (project.addon / "python.cfg").read_text(encoding="utf-8")
    assert str(python) in configuration
    assert str(ROOT) not in configuration
    project.case("hosting", "training_works", "vulkan")
