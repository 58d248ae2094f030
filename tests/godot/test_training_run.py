"""KomputeTrainingRun and `kpcore godot train`. The node's cases are in cases/training_run.gd."""

import csv
import re
import shutil
import signal
import subprocess
import sys

import pytest
from devkit import engine
from godot.harness import complaints
from godot.renderer import ON_SCREEN, without_python
from support import samples

import kpcore
from kpcore.cli import main
from kpcore.modelfile import read_model_file

SAMPLE = """extends Node
var run
var brain
var courses := []
func build_course(level):
	courses.append(level)
"""


def test_runs(project):
    code = [SAMPLE, *samples("godot-training.md", "gdscript")]
    (project.folder / "sample.gd").write_text("\n".join(code))
    project.case("training_run", "runs", "cpu", "everywhere_|once_")
    checkpoint = next(project.folder.parent.rglob("quit.checkpoint.kpmodel"))
    assert kpcore.load(checkpoint).observations == {"cue": 1, "place": 2}


@pytest.mark.usefixtures("xvfb")
@pytest.mark.slow
def test_runs_with_fixed_fps_on_vulkan_and_without_python(project):
    project.case("training_run", "runs", "cpu", "everywhere_time", engine=["--fixed-fps", "60"])
    project.case("training_run", "runs", "vulkan", "everywhere_a_(tight|run_resumes)")
    # This bakes the plans.
    project.case("training_run", "runs", "renderer", "everywhere_a_tight", **ON_SCREEN)
    without_python(project).case("training_run", "runs", "auto", "everywhere_", **ON_SCREEN)


SCENE = """[gd_scene format=3]
[ext_resource type="Script" path="res://addons/kompute/nodes/brain.gd" id="1"]
[ext_resource type="Script" path="res://guesser.gd" id="2"]
[ext_resource type="Script" path="res://addons/kompute/nodes/training_run.gd" id="3"]
[node name="Game" type="Node"]
"""
BRAIN = """[node name="Brain" type="Node" parent="."]
script = ExtResource("1")
observations = PackedStringArray("cue")
actions = PackedStringArray("guess: 2 choices")
device = "cpu"
rollout = 128
[node name="Guesser" type="Node" parent="Brain"]
script = ExtResource("2")
"""
RUN = """[node name="Run" type="Node" parent="."]
script = ExtResource("3")
evaluation_interval = 256
"""
GUESSER = """extends "res://addons/kompute/nodes/agent.gd"
var cue := randi() % 2
func _observe():
	return [cue]
func _act(_row):
	add_reward(float(get_action("guess") == cue))
	end_episode()
	cue = randi() % 2
"""


@pytest.fixture
def command(project, monkeypatch):
    """Writes a game, and gives the arguments that train it."""
    for name, value in engine.environment(project.godot).items():
        monkeypatch.setenv(name, value)
    for kind in ("DATA", "CONFIG", "CACHE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(project.folder.parent / "home"))
    monkeypatch.setenv("GODOT", str(project.godot))
    monkeypatch.chdir(project.folder.parent)

    def arguments(*more, nodes=BRAIN, script=GUESSER, imports=False):
        (project.folder / "game.tscn").write_text(SCENE + nodes)
        (project.folder / "guesser.gd").write_text(script)
        given = [str(project.folder), "game.tscn", "--out", "out/best.kpmodel", *more]
        return ["godot", "train", *given, *([] if imports else ["--no-import"])]

    return arguments


def logged_steps():
    with open("out/best.training.csv") as log:
        return [int(row["steps"]) for row in csv.DictReader(log)]


@pytest.mark.usefixtures("editor")
def test_the_command_trains_a_scene_and_goes_on_after_ctrl_c(command, capfd):
    assert main(command("--steps", "512", nodes=BRAIN + RUN)) == 0
    assert complaints("".join(capfd.readouterr())) == []
    assert logged_steps() == [256, 512]
    assert kpcore.load("out/best.kpmodel").predict([[0], [1]]).ravel().tolist() == [0, 1]

    words = [sys.executable, "-m", "kpcore", *command("--steps", "1e9", nodes=BRAIN + RUN)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        assert "at step 512" in process.stdout.readline()
        assert "Step 768" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 130
    saved = read_model_file("out/best.checkpoint.kpmodel")
    assert saved.model["trainer"]["steps"] >= logged_steps()[-1] >= 768
    assert saved.tensors["trainer.second"].any()


@pytest.mark.usefixtures("editor")
def test_the_command_says_what_is_wrong_with_a_game(command, capfd, full):
    games = [
        ({"nodes": ""}, "has no KomputeBrain"),
        ({"script": GUESSER + "\tnonsense("}, "script failed at res://guesser.gd"),
        ({"nodes": "[node nonsense"}, "could not be opened as a scene"),
        ({"script": GUESSER + "\t[].front().free()"}, "script failed at res://guesser.gd:9"),
        ({"script": GUESSER + "\tget_tree().quit()"}, "ended the run early"),
        ({"nodes": BRAIN.replace("rollout = 128", "decision_interval = 0")}, "makes no decisions"),
    ]
    for game, message in games if full else games[:2]:
        assert main(command(**game)) == 1
        assert re.search(f"^kpcore: .*{message}", capfd.readouterr().err, re.MULTILINE)


def test_the_command_says_what_is_missing(project, template, command, capfd):
    words = command()
    for wrong, message in [
        ([*words, "--godot", "no-such-program"], "is not the editor of Godot 4.6"),
        ([*words, "--godot", str(template)], "is not the editor"),
        ([*words, "--out", "best.onnx"], "ends in .kpmodel"),
        ([*words[:3], "other.tscn", *words[4:]], "has no scene other.tscn"),
        ([*words[:2], ".", *words[3:]], "holds no project.godot"),
    ]:
        assert main(wrong) == 1
        assert message in capfd.readouterr().err
    shutil.rmtree(project.addon)
    assert main(words) == 1
    assert "kpcore godot install" in capfd.readouterr().err


@pytest.mark.usefixtures("editor")
@pytest.mark.slow
def test_the_command_imports_a_project_that_the_editor_has_not_seen(project, command):
    shutil.rmtree(project.folder / "cases")
    by_name = GUESSER.replace('"res://addons/kompute/nodes/agent.gd"', "KomputeAgent")
    assert (
        main(command("--target-score", "1", "--steps", "20000", script=by_name, imports=True)) == 0
    )
    assert logged_steps() == [1000]
