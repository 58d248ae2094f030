"""What the editor's inspector shows. editor_probe/ is a plugin that prints it."""

import re
import shutil

import pytest
from godot.harness import HERE, Project

from kpcore import nn, rl

WINDOW = ["--rendering-method", "gl_compatibility", "--rendering-driver", "opengl3"]


@pytest.fixture
def probed(editor, tmp_path):
    project = Project(editor, tmp_path / "game")
    shutil.rmtree(project.folder / "cases")
    shutil.copytree(HERE / "editor_probe", project.folder / "addons/probe")
    settings = project.folder / "project.godot"
    text = settings.read_text().replace("run/main_scene", ";")
    settings.write_text(text.replace('.cfg"', '.cfg", "res://addons/probe/plugin.cfg"'))
    (project.folder / "own_brain.gd").write_text("extends KomputeBrain\n")
    seen = {"to_target": 2, "weapon": rl.Discrete(3)}
    done = {"throttle": rl.Continuous(1, 0, 1), "jump": rl.Discrete(2)}
    rl.Policy(seen, done, device="cpu").save(project.folder / "policy.kpmodel")
    named = nn.mlp([2, 8, 2], device="cpu")
    nn.Trainer(named, "cross_entropy").fit({"gold": [1, 2], "weapon": ["a", "b"]}, [0, 1], epochs=1)
    named.save(project.folder / "named.kpmodel")
    return project


def test_nodes_models_and_data_sets(probed):
    log = probed.run("--editor")
    changed = dict(re.findall(r"^CHANGED (\w+) (.*)", log, re.MULTILINE))
    assert {"brain", "own_brain"} <= changed.keys()
    assert set(changed.values()) == {'["script"]'}
    assert '"L2 Penalty"' in log
    before, after = re.findall(r"^MISTAKES (.*)", log, re.MULTILINE)
    assert re.fullmatch(r'\["", ".*rays\[eight\].* not understood.*", "Two .*speed.*"\]', before)
    assert 'EDITED ["rays[8]", "speed", "health"]' in log
    assert after == '["", "", ""]'
    for row in (
        "Observations | to_target 2 numbers | weapon 3 choices | Actions | throttle 0 to 1",
        "jump 2 choices | Hidden Layers 64, 64\n",
        "Columns gold, weapon",
        "Samples 1,200 | Columns 4 | place 2 numbers | weapon category",
        "Labels 2 | fight 1 sample | flee 1,199 samples",
        "Samples 1 | Columns 3 numbers | Target 1 number",
    ):
        assert row in log
    assert not (probed.folder / "script_templates").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("xvfb")
def test_a_new_agents_script_begins_from_the_template(probed):
    log = probed.run("--editor", *WINDOW, window=True, tolerated=["V-Sync"])
    assert "TEMPLATE true" in log
