"""What the install and the export do for py4godot, tested on empty folders in its layout."""

import os
import py_compile
import sysconfig

import pytest
from godot.exporting import export
from godot.neighbour import neighbour_in
from support import run_python

from kpcore.godot_install import py4godot
from kpcore.godot_install.bundle.binaries import this_platform

SITES = {
    "linux.x86_64": "addons/py4godot/cpython-3.14.3-linux64/python/lib/python3.14/site-packages",
    "windows.x86_64": "addons/py4godot/cpython-3.14.3-windows64/python/Lib/site-packages",
}
# py4godot's Python reads .pth files, unless a virtual environment is on PATH.
WAYS_TO_START = ["site.addsitedir", "sys.path.append"]


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my gäme"
    for site in SITES.values():
        (folder / site).mkdir(parents=True)
    py4godot.write_redirects(folder)
    return folder.rename(tmp_path / "moved gäme")


def put_kpcore(packages):
    """A package that says where it is. It is bytecode alone, as in an exported game."""
    source = packages / "kpcore" / "__init__.py"
    source.parent.mkdir(parents=True)
    source.write_text(f"place = {packages.parents[1].name!r}")
    py_compile.compile(source, source.with_suffix(".pyc"))
    source.unlink()


def import_kpcore(site, start="site.addsitedir", then="pass"):
    code = f"import site, sys; {start}(sys.argv[1]); {then}; import kpcore; print(kpcore.place)"
    done = run_python("-I", "-S", "-c", code, site)
    return (done.stdout + done.stderr).strip()


@pytest.mark.parametrize("start", WAYS_TO_START)
def test_a_script_imports_kpcore_in_the_project(folder, start):
    put_kpcore(folder / "addons/kompute/packages/python3.14")
    assert import_kpcore(folder / SITES["linux.x86_64"], start) == "kompute"


@pytest.mark.parametrize("start", WAYS_TO_START)
@pytest.mark.parametrize("platform", SITES)
def test_a_script_imports_kpcore_in_an_exported_game(folder, platform, start):
    put_kpcore(folder / "kompute_runtime" / platform / "packages/python3.14")
    assert import_kpcore(folder / SITES[platform], start) == platform


def test_the_addon_finds_packages_that_lie_elsewhere(folder):
    packages = folder / "Resources/packages/python3.14"
    put_kpcore(packages)
    boot = f"site.addsitedir({str(packages)!r})"
    assert import_kpcore(folder / SITES["linux.x86_64"], then=boot) == "Resources"


def test_a_script_is_told_why_kpcore_is_missing(folder):
    message = import_kpcore(folder / SITES["linux.x86_64"]).splitlines()[-1]
    assert message.startswith("ModuleNotFoundError")
    assert "kpcore godot install" in message
    assert "Runtime to Python" in message


@pytest.mark.slow
@pytest.mark.usefixtures("compiler")
def test_an_export_refuses_a_python_of_another_version(project, template, tmp_path):
    name = f"addons/py4godot/cpython-3.99.0-{py4godot.PLATFORM_NAMES[this_platform()]}"
    (project.folder / name).mkdir(parents=True)
    options = {"custom_template/release": template}
    code, log = export(project, "Linux", tmp_path / "out/game", options, exclude_filter="cases/*")
    assert code != 0
    assert "py4godot's Python 3.99" in log
    assert f"Python Archive to {name}" in log


@pytest.mark.usefixtures("compiler")
def test_the_zip_beside_it_asks_for_the_install(project):
    variables = neighbour_in(project.folder)
    project.load_extensions("neighbour.gdextension")
    # The zip has a runtime folder and no python.cfg, and py4godot has no packages.
    (project.addon / "python.cfg").unlink()
    (project.addon / "runtime").mkdir()
    standard = sysconfig.get_path("stdlib")
    variables |= {"PYTHONHOME": "/nowhere", "PYTHONPATH": f"{standard}:{standard}/lib-dynload"}
    # With a virtual environment on PATH, the neighbour's Python would find kpcore there.
    project.case("hosting", "start_fails", "cannot import kpcore", PATH=os.defpath, **variables)
