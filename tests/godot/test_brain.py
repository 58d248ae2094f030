"""KomputeBrain and KomputeAgent in a running game. The cases themselves are in cases/brain.gd."""

import numpy as np
import pytest
from godot import onnx_files
from godot.harness import functions_in
from godot.renderer import SMALL_WINDOW, without_python
from support import samples

import kpcore


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.slow(when=lambda device: device == "vulkan")
def test_learning(project, device):
    project.case("brain", "learning", device, "learns_")
    policy = kpcore.load(next(project.folder.parent.rglob("doors.kpmodel")))
    assert policy.observations == {"cue": 1, "place": 2}
    assert list(policy.actions) == ["move", "door"]
    assert policy.predict([200, 0.5, 0])[2] == 2


def test_behaviour(project):
    onnx_files.save_all(project.folder)
    project.case("brain", "on", "cpu", "that_")


def test_defaults(project):
    onnx_files.save_policy(project.folder / "policy.onnx")
    project.case("brain_defaults", "on", "cpu", "by_default_")


def agent_sample():
    """The test's project is never imported, so it knows no class names."""
    (sample,) = samples("godot-agents.md", "gdscript")
    return sample.replace("KomputeAgent", '"res://addons/kompute/nodes/agent.gd"')


def test_policies(project):
    (project.folder / "player.gd").write_text(agent_sample())
    # The cases that it inherits from brain.gd have their own tests.
    own = [name for name in functions_in("brain_policies") if name.startswith(("that_", "learns_"))]
    project.case("brain_policies", "on", "cpu", "|".join(own))
    files = {path.stem: kpcore.load(path) for path in project.folder.parent.rglob("*.kpmodel")}
    assert files["memory"].memory == 16
    after = files["after"]
    twin = files["before"].extended(after.observations, after.actions, memory=8)
    for name, data in twin._state.tensors.items():
        np.testing.assert_allclose(after._state.tensors[name], data, atol=1e-6, err_msg=name)


@pytest.mark.usefixtures("xvfb")
@pytest.mark.slow
def test_memory_images_growth_and_self_play_without_python(project):
    project.case("brain_policies", "baking")
    without_python(project)
    for pattern in ("learns_and", "learns_a_cue", "learns_against"):
        project.case("brain_policies", "on", "renderer", pattern, engine=SMALL_WINDOW, window=True)
    project.case("brain_policies", "in_script")
