"""Writes the graphs that the addon's script executor carries. Run it after changing one of them."""

from __future__ import annotations

import json
from pathlib import Path

from kpcore.bake.built_in import script_programs

PATH = Path(__file__).parents[1] / "addons" / "kompute" / "executors" / "script" / "programs.json"


def text() -> str:
    lines = [
        f"{json.dumps(name)}: {json.dumps(graph)}" for name, graph in script_programs().items()
    ]
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    PATH.write_text(text(), "utf-8", newline="\n")
