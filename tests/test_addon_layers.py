"""A script of the addon may name only those of its own layer and of the layers below."""

import re
from pathlib import Path

ADDON = Path(__file__).parents[1] / "addons" / "kompute"
LAYERS = ["values", "files", "tokenizer", "executors", "host", "sensors", "nodes", "editor"]
# The resources are plain data, which the host reads.
RESOURCES = {"nodes/model.gd", "nodes/dataset.gd", "nodes/layers.gd", "nodes/tokenizer.gd"}


def test_no_script_names_one_of_a_higher_layer():
    upward, count = [], 0
    for script in (path for layer in LAYERS for path in (ADDON / layer).rglob("*.gd")):
        own = script.relative_to(ADDON).parts[0]
        for named in re.findall(r'"(\w[\w:/.]+\.gd|\.[\w/.]+\.gd)"', script.read_text("utf-8")):
            target = (script.parent / named.replace("res://addons/kompute", str(ADDON))).resolve()
            name = target.relative_to(ADDON.resolve()).as_posix()
            is_allowed = name in RESOURCES and own == "host"
            if LAYERS.index(name.split("/")[0]) > LAYERS.index(own) and not is_allowed:
                upward.append((script.name, name))
            count += 1
    assert count > 100
    assert upward == []
