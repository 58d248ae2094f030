"""The demos, as a player meets them, and the manual's samples. They share one imported project."""

import re
import shutil
import textwrap

import fetch_model
import pretrained
import pytest
import text_models
from devkit.shell import ROOT
from godot.harness import Project
from godot.renderer import SMALL_WINDOW
from onnx_kit import model_of
from support import samples

from benchmarks.downloads import DISTILGPT2

FETCHED = shutil.ignore_patterns(fetch_model.FOLDER.name)


@pytest.fixture(scope="module")
def demo(editor, tmp_path_factory):
    """A project with the demo in it, after its first import, which must be clean."""
    project = Project(editor, tmp_path_factory.mktemp("demo") / "game")
    shutil.copytree(ROOT / "godot_demo", project.folder / "godot_demo", ignore=FETCHED)
    shutil.copy(ROOT / "project.godot", project.folder)
    project.run("--import")
    return project


def test_the_editor_lists_the_nodes(demo):
    classes = (demo.folder / ".godot" / "global_script_class_cache.cfg").read_text()
    for name in ("KomputeLogisticRegression", "KomputeShader", "KomputeSummator", "KomputeModelML"):
        assert f'"{name}"' in classes
    assert "icons/logistic_regression.svg" in classes


def test_without_a_display_it_prints_what_it_learned(demo):
    log = demo.run()
    right, total = map(int, re.search(r"Right: (\d+) of (\d+)", log).groups())
    assert right >= 0.9 * total
    assert "Device: vulkan" in log
    assert re.findall(r"\) is (\w+)", log) == ["coral", "sky", "gold", "mint"]


def play(demo, script, name, *engine, **options):
    return demo.case(script, name, engine=[*engine, "res://cases/runner.tscn"], **options)


@pytest.mark.usefixtures("xvfb")
@pytest.mark.parametrize("name", ["playing", "the_menu_opens_a_demo_and_escape_returns"])
def test_with_a_window(demo, name):
    play(demo, "demo", name, window=True)


def test_gestures_are_learned_and_remembered_at_the_next_start(demo):
    play(demo, "gestures", "teaching")
    play(demo, "gestures", "remembering")


@pytest.mark.parametrize("name", ["the_crowd_learns", "the_ghost_learns"])
def test_agents_beat_a_random_policy(demo, name):
    play(demo, "agent_demos", name, "--fixed-fps", "60")


def test_the_arenas_robots_learn_through_their_rays(demo):
    play(demo, "arena", "learning", "--fixed-fps", "60")


def test_connect_four_is_played_and_remembered_at_the_next_start(demo):
    play(demo, "connect_four", "playing")
    play(demo, "connect_four", "remembering")


def test_the_shaders_demo_runs_an_imported_shader_without_glslang(demo):
    log = demo.run("res://godot_demo/shaders/shaders.tscn", KPCORE_GLSLANG="absent")
    for line in ("Generation 10", "Total: 30.0", "Predicts [0, 0, 0, 1, 1]", "w2 = 1.587"):
        assert line in log


@pytest.mark.usefixtures("xvfb")
def test_the_shaders_demo_shows_life_and_quits_cleanly(demo):
    play(demo, "shader_demo", "a_blinker_turns", window=True)


@pytest.mark.usefixtures("xvfb")
@pytest.mark.slow
def test_the_painter_learns_its_scenery(demo):
    play(demo, "painter", "painting", *SMALL_WINDOW, window=True)


@pytest.fixture
def minilm(demo):
    pretrained.fetched(fetch_model.REPOSITORY, fetch_model.FILES[0])
    fetch_model.fetch(folder := demo.folder / fetch_model.FOLDER.relative_to(ROOT))
    yield folder
    shutil.rmtree(folder)


def test_the_shopkeeper_says_that_her_model_is_missing(demo):
    play(demo, "shopkeeper", "without_the_model")


@pytest.mark.slow
def test_the_shopkeeper_learns_intents_from_three_sentences(demo, minilm):
    shutil.copy(ROOT / "tests/fixtures/shopkeeper-wordings.json", demo.folder / "wordings.json")
    print(play(demo, "shopkeeper", "teaching"))


def test_the_text_manuals_samples_print_what_they_say(demo, minilm):
    shutil.copytree(minilm, demo.folder / "minilm")
    (folder := demo.folder / "gpt2").mkdir()
    shutil.copy(pretrained.fetched(DISTILGPT2, "tokenizer.json"), folder)
    (folder / "model.onnx").write_bytes(text_models.decoder(50_257).SerializeToString())
    (demo.folder / "manual").mkdir(exist_ok=True)
    body = "".join(
        f"func sample_{index}():\n" + textwrap.indent(code, "\t")
        for index, code in enumerate(samples("godot-text.md", "gdscript"))
    )
    (demo.folder / "manual" / "text.gd").write_text(f"extends Node\n{body}")
    write_scripts(demo, "downloaded-model.md", "topics.gd")
    log = play(demo, "manual", "the_text_samples")
    assert "\nWhere can I buy weapons?\n" in log
    for name in ("minilm", "gpt2"):
        shutil.rmtree(demo.folder / name)
    printed = re.findall(r"print\(.*\)  # (.*)", body)
    assert len(printed) == 3
    assert all(line in log for line in printed)
    assert re.search("^(max_tokens|stop_string|end_token): ", log, re.MULTILINE)


def write_scripts(demo, page, *names):
    (demo.folder / "manual").mkdir(exist_ok=True)
    for name, code in zip(names, samples(page, "gdscript"), strict=True):
        (demo.folder / "manual" / name).write_text(code)


def test_the_tutorials_agents_learn(demo):
    write_scripts(demo, "tutorial.md", "chaser.gd", "main.gd", "shipping.txt")
    play(demo, "manual", "the_tutorial", "--fixed-fps", "60")


def test_the_boss_learns_a_players_habits_and_remembers_them(demo):
    write_scripts(demo, "adaptive-enemy.md", "habits.gd", "boss.gd")
    play(demo, "manual", "the_boss")


@pytest.mark.usefixtures("xvfb")
def test_the_vision_sample_names_what_a_viewport_shows(demo):
    hue = "(float[n, 3, 2, 2] x) => (float[n, 3] y) { m = GlobalAveragePool(x) y = Flatten(m) }"
    (demo.folder / "classifier.onnx").write_bytes(model_of(hue).SerializeToString())
    body = textwrap.indent(*samples("godot-vision.md", "gdscript"), "\t")
    (demo.folder / "manual").mkdir(exist_ok=True)
    (demo.folder / "manual/vision.gd").write_text(f"extends Node\nfunc run():\n{body}")
    demo.run("--import")
    assert "\n[2]\n" in play(demo, "manual", "the_vision_sample", *SMALL_WINDOW, window=True)


def test_the_network_manuals_samples_run(demo, monkeypatch):
    write_scripts(demo, "godot-networks.md", "example.gd", "moves.gd")
    log = play(demo, "manual", "the_network_examples")
    assert '["flee"]' in log
    assert '["scissors"]' in log
    monkeypatch.chdir(next(demo.folder.parent.rglob("guard.kpdata")).parent)
    names = {}
    exec(*samples("godot-networks.md", "python"), names)
    assert names["labels"][names["model"].predict([[100, 10]]).argmax()] == "flee"


def test_the_first_samples_print_what_they_say(demo):
    folder = demo.folder / "manual"
    folder.mkdir(exist_ok=True)
    body = textwrap.indent(*samples("shaders.md", "gdscript"), "\t")
    (folder / "shader.gd").write_text(f"extends Node\nfunc run():\n{body}")
    write_scripts(demo, "../README.md", "readme.gd")
    write_scripts(demo, "godot.md", "guard.gd")
    (demo.folder / "scale.glsl").write_text(*samples("shaders.md", "glsl"))
    demo.run("--import")
    log = play(demo, "manual", "the_first_samples")
    assert log.count('["flee"]') == 2
    assert "[10.0, 20.0, 30.0]" in log
