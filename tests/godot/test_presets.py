"""What each kind of export preset puts in the pack and beside it."""

import re
import shutil

import pytest
from godot import archives, exporting
from godot.exporting import export, play, unpack
from godot.harness import SETTINGS, Project, complaints
from onnx_kit import model_of
from support import FIXTURES

import kpcore

pytestmark = pytest.mark.usefixtures("compiler")
NONE = {"kompute/runtime": 0}
SCENE = """[gd_scene format=3]
[ext_resource type="Script" path="res://addons/kompute/nodes/{}.gd" id="1"]
[node name="Level" type="Node"]
[node name="Brain" type="Node" parent="."]
script = ExtResource("1")
"""


@pytest.fixture(scope="module")
def game(editor, tmp_path_factory):
    project = Project(editor, tmp_path_factory.mktemp("presets") / "my gäme")
    shutil.rmtree(project.folder / "cases")
    settings = project.folder / "project.godot"
    text = settings.read_text().replace("cases/runner", "level")
    settings.write_text(text + "[rendering]\ntextures/vram_compression/import_etc2_astc=true\n")
    (project.folder / "level.tscn").write_text(SCENE.format("logistic_regression"))
    model = kpcore.LogisticRegression(device="cpu").fit([[0, 0], [5, 5]], [0, 1])
    for folder in ("models", "drafts", "ignored"):
        (project.folder / folder).mkdir()
        model.save(project.folder / folder / "säved.kpmodel")
    (project.folder / "models" / "tokenizer.json").write_text("{}")
    (project.folder / "ignored" / ".gdignore").touch()
    return project


def packed(game, target, platform, options=None, **preset):
    listing = game.folder / ".godot" / "extension_list.cfg"
    before = listing.read_text()
    code, log = export(game, platform, target, options, **preset)
    assert code == 0, log
    assert listing.read_text() == before
    return unpack(target), complaints(log)


def check_the_addon_is_whole(game, files):
    for script in game.addon.rglob("*.gd"):
        name = script.relative_to(game.folder).as_posix()
        assert (name in files) == ("/editor/" not in name and script.name != "plugin.gd"), name
    assert files["models/säved.kpmodel"] == (game.folder / "models/säved.kpmodel").read_bytes()
    assert "kompute_plans/builtin.kpplan" in files
    assert {"addons/kompute/LICENSE", "models/tokenizer.json"} <= files.keys()
    assert not [name for name in files if "ignored/" in name or "/bin/" in name or ".py" in name]
    assert b"kompute" not in files.get(".godot/extension_list.cfg", b"")
    assert b"executable" not in files["addons/kompute/python.cfg"]


@pytest.mark.parametrize("platform", ["Android", "iOS", "Web"])
@pytest.mark.slow(when=lambda platform: platform == "iOS")
def test_other_presets_get_baked_plans_and_no_extension(game, tmp_path, platform):
    # The option is not theirs, but a preset's file may hold anything.
    files, problems = packed(game, tmp_path / "game.pck", platform, {"kompute/runtime": 1})
    check_the_addon_is_whole(game, files)
    # The web has no RenderingDevice to train on.
    assert ["Brain" in line for line in problems] == ([True, False] if platform == "Web" else [])
    assert b'"none"' in files["addons/kompute/python.cfg"]
    assert not [name for name in files if name.startswith("addons/kompute/kompute.")]


def test_a_preset_of_chosen_scenes_and_filters(game, tmp_path):
    chosen = {"export_filter": "scenes", "export_files": ["res://level.tscn"]}
    filters = {"include_filter": "*.cfg, *.kpmodel", "exclude_filter": "a.txt, drafts/*"}
    files, problems = packed(game, tmp_path / "game.pck", "Linux", **chosen, **filters)
    check_the_addon_is_whole(game, files)
    assert problems == []
    assert "drafts/säved.kpmodel" not in files
    assert b'"python"' in files["addons/kompute/python.cfg"]
    assert "addons/kompute/kompute.host" in files
    assert [path.name for path in tmp_path.iterdir()] == ["game.pck"]


@pytest.mark.slow
def test_a_customized_preset(game, tmp_path):
    (game.folder / "drafts/port.tscn").write_text(SCENE.format("model_ml"))
    chosen = {"export_filter": "customized", "customized_files": {"res://drafts/": "remove"}}
    try:
        files, problems = packed(game, tmp_path / "game.pck", "Linux", NONE, **chosen)
    finally:
        (game.folder / "drafts/port.tscn").unlink()
    check_the_addon_is_whole(game, files)
    assert "drafts/säved.kpmodel" not in files
    assert problems == []


def test_what_could_not_work_without_python_fails_the_export(editor, tmp_path):
    project = Project(editor, tmp_path / "game")
    (project.folder / "port.tscn").write_text(SCENE.format("model_ml"))
    (project.folder / "unplayed.gd").write_text("extends Node\nvar brain = KomputeBrain.new()\n")
    varying = "(float[n, 4] x, float[n, 4] z) => (int64[2, k] y) { s = Add(x, z) y = NonZero(s) }"
    (project.folder / "varying.onnx").write_bytes(model_of(varying).SerializeToString())
    (project.folder / "cut.kpmodel").write_bytes(
        (FIXTURES / "network-v1.kpmodel").read_bytes()[:99]
    )
    (folder := project.folder / "kompute_plans/played").mkdir(parents=True)
    (folder / "cut.kpnote").write_bytes(bytes(40))
    options = windows_options(tmp_path) | NONE
    target = tmp_path / "out/game.exe"
    code, log = export(project, "Windows Desktop", target, options, exclude_filter="cases/*")
    assert code == 1, log
    said = dict(re.findall(r"^(?:ERROR|WARNING): Kompute: res://([^:,]*)(.*)", log, re.MULTILINE))
    assert len(said) == 5, log
    assert re.search("node Brain: It runs only in Python.*Runtime to Python", said["port.tscn"])
    assert re.search("NonZero.*Runtime to Python", said["varying.onnx"])
    assert "damaged" in said["cut.kpmodel"]
    assert "Delete it" in said["kompute_plans/played/cut.kpnote"]
    assert "Play the game from the editor" in said["unplayed.gd"]


def test_a_game_exported_without_the_plugin_says_so(editor, tmp_path):
    project = Project(editor, tmp_path / "project")
    (project.folder / "project.godot").write_text(SETTINGS)
    export(project, "Linux", tmp_path / "game.pck")
    case = ["--", "shipped", "test_training_in_every_frame"]
    session = play(editor, "--main-pack", tmp_path / "game.pck", *case)
    assert sum("plugin disabled" in error for error in session.errors) == 1, session.log


def windows_options(folder):
    template = folder / "template.exe"  # Godot reads no more of it than its architecture.
    template.write_bytes(archives.library("windows.x86_64"))
    return {"custom_template/release": template, "application/modify_resources": False}


def test_windows_gets_its_python_beside_the_executable(game, tmp_path):
    archives.embeddable(game.folder / "ignored", "windows.x86_64")
    options = windows_options(tmp_path) | {
        "kompute/python_archive": '"ignored/python-embed.zip" ',
        "kompute/wheels": archives.wheels(tmp_path / "wheels", "windows.x86_64"),
    }
    runtime = tmp_path / "out/kompute_runtime/windows.x86_64"
    runtime.mkdir(parents=True)
    for earlier in ("runtime.json", "python311.dll"):
        (runtime / earlier).touch()
    code, log = export(game, "Windows Desktop", tmp_path / "out/game.exe", options)
    assert (code, complaints(log)) == (0, []), log
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == ["game.exe", "game.pck", "kompute.windows.x86_64.dll", "kompute_runtime"]
    assert [path.name for path in runtime.glob("*.dll")] == ["python399.dll"]
    check_the_addon_is_whole(game, unpack(tmp_path / "out/game.pck"))


def test_an_export_that_cannot_have_its_python_fails(game, tmp_path):
    code, log = export(game, "Windows Desktop", tmp_path / "game.exe", windows_options(tmp_path))
    assert code == 1
    assert "There is no Python for windows.x86_64" in complaints(log)[0]


def macos_options(folder):
    parts = ["Info.plist", "MacOS/godot_macos_release.universal"]
    template = folder / "macos.zip"
    template.write_bytes(
        archives.zipped({f"macos_template.app/Contents/{it}": "-" for it in parts})
    )
    return {
        "custom_template/release": template,
        "application/bundle_identifier": "org.example.game",
        "codesign/codesign": 0,
    }


@pytest.mark.parametrize("named", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_macos_preset_says_beforehand_which_pythons_it_lacks(game, tmp_path, named):
    options = macos_options(tmp_path)
    options |= (
        {"kompute/python_archive": archives.standalone(tmp_path, "macos.arm64")} if named else {}
    )
    # Godot prints the export dialog's text only if it has an objection of its own.
    options["application/bundle_identifier"] = ""
    code, log = export(game, "macOS", tmp_path / "out/game.app", options)
    assert code == 1
    assert "Python for macos.x86_64 and for macos.arm64" in log
    assert "Python Archive and Second Python Archive, or set Kompute > Runtime to None" in log


def test_a_universal_app_gets_both_pythons(game, tmp_path):
    both = ["macos.x86_64", "macos.arm64"]
    options = macos_options(tmp_path) | {
        "kompute/python_archive": archives.standalone(tmp_path, both[1]),
        "kompute/second_python_archive": archives.standalone(tmp_path, both[0]),
        "kompute/wheels": archives.wheels(tmp_path / "wheels", *both),
    }
    code, log = export(game, "macOS", tmp_path / "out/game.app", options)
    assert (code, complaints(log)) == (0, []), log
    contents = tmp_path / "out/game.app/Contents"
    for platform in both:
        runtime = contents / "Resources/kompute_runtime" / platform
        assert (contents / f"Frameworks/kompute.{platform}.dylib").exists()
        assert (runtime / "libpython3.99.dylib").read_bytes() == archives.library(platform)
        assert all((runtime / name).exists() for name in exporting.listed_in(runtime))
