"""The editor's operation that assembles an exported game's Python."""

from __future__ import annotations

from pathlib import Path

from kpcore.godot_install import bundle

ADDON = Path(__file__).parents[1]


def assemble(
    out: str, platforms: list[str], archives: list[str], wheels: str, earlier: str
) -> dict[str, list[str]]:
    """Fill `out`. `earlier` is the folder that Godot will copy it over, if any."""
    folder = Path(wheels) if wheels else None
    report = bundle.for_game(ADDON, Path(out), platforms, [*map(Path, archives)], folder)
    for platform in platforms if earlier else ():
        bundle.discard(Path(earlier, platform))
    return {"summaries": report.summaries, "warnings": report.warnings}


OPERATIONS = {"assemble": assemble}
