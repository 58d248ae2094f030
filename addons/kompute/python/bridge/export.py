"""The editor's operations on an exported game's Python."""

from __future__ import annotations

from pathlib import Path

from kpcore.godot_install import bundle, py4godot

ADDON = Path(__file__).parents[2]


def assemble(
    out: str, platforms: list[str], archives: list[str], wheels: str
) -> dict[str, list[str]]:
    folder = Path(wheels) if wheels else None
    report = bundle.assemble(ADDON, Path(out), platforms, [*map(Path, archives)], folder)
    for platform in platforms:
        py4godot.check_runtime(ADDON.parents[1], Path(out, platform))
    return {"summaries": report.summaries, "warnings": report.warnings}


def discard(folder: str) -> None:
    bundle.discard(Path(folder))


OPERATIONS = {"assemble": assemble, "discard": discard}
