"""The tutorial's last step, played from a pack, where res:// is read-only."""

import pytest
from devkit import engine
from godot.exporting import export
from godot.harness import Project, complaints, run_for_a_while
from support import samples

from kpcore import rl

# It plays until its agents have acted, and then quits as a player would.
PLAYER = """extends Node
var game: Node = load("res://%s.gd" % OS.get_cmdline_user_args()[0]).new()
func _ready():
	game.brain.mode = "play"
	add_child(game)
func _process(_delta):
	if game.brain.get_decision_count() > 0:
		print("PLAYED ", game.brain.model.content.hex_encode())
		get_tree().quit()
"""
SCENE = """[gd_scene format=3]
[ext_resource type="Script" path="res://player.gd" id="1"]
[node name="Player" type="Node"]
script = ExtResource("1")
"""


def save_policy(path, seed):
    actions = {"right": rl.Continuous(1), "down": rl.Continuous(1)}
    rl.Policy({"to_target": 2}, actions, hidden=[4], seed=seed, device="cpu").save(path)
    return path.read_bytes()


@pytest.fixture(scope="module")
def game(editor, tmp_path_factory):
    """The shipped model's bytes, and a function that plays a script in a player's home."""
    project = Project(editor, tmp_path_factory.mktemp("tutorial") / "game")
    chaser, main, line = samples("tutorial.md", "gdscript")
    main = main.replace("\tif FileAccess", line + "\tif FileAccess")
    files = {"chaser.gd": chaser, "main.gd": main, "player.gd": PLAYER, "player.tscn": SCENE}
    files["in_the_pack.gd"] = main.replace("user://", "res://")
    for name, text in files.items():
        (project.folder / name).write_text(text)
    settings = project.folder / "project.godot"
    settings.write_text(settings.read_text().replace("cases/runner.tscn", "player.tscn"))
    shipped = save_policy(project.folder / "chaser.kpmodel", 1)
    pack = project.folder.parent / "out" / "game.pck"
    code, log = export(project, "Web", pack, exclude_filter="cases/*")
    assert code == 0, log

    def play(script, home, tolerated=()):
        variables = {f"XDG_{kind}_HOME": str(home) for kind in ("DATA", "CONFIG", "CACHE")}
        command = [editor, "--headless", "--main-pack", pack, "--", script]
        code, log = run_for_a_while(command, env=engine.environment(editor) | variables, cwd=home)
        assert (code, complaints(log, tolerated)) == (0, []), log
        return bytes.fromhex(log.partition("PLAYED ")[2].split()[0])

    return shipped, play


def test_it_starts_from_the_shipped_model_and_then_from_the_players(game, tmp_path):
    shipped, play = game
    assert play("main", tmp_path) == shipped
    (saved,) = tmp_path.rglob("chaser.kpmodel")
    assert saved.read_bytes() == shipped
    own = save_policy(saved, 2)
    assert play("main", tmp_path) == own

    # As after a power cut.
    saved.rename(f"{saved}.previous")
    saved.write_bytes(own[:100])
    assert play("main", tmp_path, ["is damaged", "is kept as"]) == own
    assert saved.read_bytes() == own


def test_saving_an_unchanged_model_into_the_pack_is_no_error(game, tmp_path):
    shipped, play = game
    assert play("in_the_pack", tmp_path) == shipped
