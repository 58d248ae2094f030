import functools
import shutil

import pytest
from devkit import debian, engine
from godot import harness
from godot.harness import Project, require

from kpcore.bake import project as baking


@functools.lru_cache(maxsize=64)
def baked(request, model, bake=baking.bake):
    return bake(dict(request), model)


@pytest.fixture(autouse=True)
def shared_plans(monkeypatch):
    """Many projects need the same plans, which take a second each to bake."""
    monkeypatch.setattr(baking, "bake", lambda asked, model=b"": baked((*asked.items(),), model))


@pytest.fixture(autouse=True)
def time_limit(monkeypatch, full):
    """The longest cases take over a minute on a software driver."""
    if full:
        monkeypatch.setattr(harness, "TIME_LIMIT", 240)


@pytest.fixture(scope="session")
def godot():
    found = engine.find()
    require(found, "Godot 4.6 was not found: run `python tools/dev.py setup`, or set GODOT")
    return found


@pytest.fixture(scope="session")
def editor(godot):
    require(engine.has_editor(godot), f"{godot} is an export template, and this needs the editor")
    return godot


@pytest.fixture(scope="session")
def template(editor):
    found = debian.template_of(editor)
    require(found, f"{editor} has no godot-template-release beside it, as Debian's has")
    return found


@pytest.fixture(scope="session")
def xvfb():
    require(shutil.which("xvfb-run"), "xvfb-run was not found: install xvfb and xauth")


@pytest.fixture
def project(godot, tmp_path):
    # A space, a dollar and a non-ASCII letter, as players' folders have.
    return Project(godot, tmp_path / "my $gäme")


@pytest.fixture(scope="session")
def compiler():
    try:
        __import__("ziglang")
    except ImportError:
        require(False, "the ziglang package is not installed: run `python tools/dev.py setup`")
