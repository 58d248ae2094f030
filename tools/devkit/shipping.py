"""Exporting the demo."""

from __future__ import annotations

import json
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from devkit import debian, engine
from devkit.shell import ROOT, SetupError, run

RUNTIMES = ("none", "python")
NEEDS_PYTHON = "godot_demo/shaders/*"
INSTALL = "import sys; from kpcore.godot_install import install; install(sys.argv[1])"
PRESET = """\
[preset.0]
name="Demo"
platform="Linux"
runnable=false
export_filter="all_resources"
include_filter=""
exclude_filter="{excluded}"

[preset.0.options]
binary_format/architecture="{architecture}"
custom_template/release={template}
kompute/runtime={runtime}
"""


def export_demo(godot: Path, python: Path, runtime: str, out: Path) -> Path:
    """Export a copy of the project, so that the checkout's own presets are left alone."""
    architecture = {"aarch64": "arm64"}.get(platform.machine(), platform.machine())
    game = out.absolute() / f"demo.{architecture}"
    debians = debian.template_of(godot)
    template = json.dumps(str(debians or ""), ensure_ascii=False)
    try:
        game.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Could not make the folder {out}: {error.strerror}.") from error
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "demo")
        shutil.copytree(ROOT / "godot_demo", project / "godot_demo")
        shutil.copy(ROOT / "project.godot", project)
        run(python, "-c", INSTALL, project)
        preset = PRESET.format(
            architecture=architecture,
            template=template,
            runtime=RUNTIMES.index(runtime),
            excluded=NEEDS_PYTHON if runtime == "none" else "",
        )
        (project / "export_presets.cfg").write_text(preset, encoding="utf-8")
        _export(godot, project, game)
    if debians:
        debian.make_portable(game)
    return game


def _export(godot: Path, project: Path, game: Path) -> None:
    settings = {"XDG_CONFIG_HOME": str(project.parent / "config")}
    done = subprocess.run(
        [str(godot), "--headless", "--path", str(project), "--export-release", "Demo", str(game)],
        env=engine.environment(godot) | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    # Godot ends with 0 after most errors.
    if done.returncode or "ERROR" in done.stdout:
        log = re.sub(r"(?m)^(\[ *\d+% \]|\x1b).*\n", "", done.stdout)  # Less its progress.
        raise SetupError(f"Godot could not export the demo:\n{log}")
    for line in re.findall(r"^(?:WARNING: )?Kompute: .*", done.stdout, re.MULTILINE):
        print(line)
