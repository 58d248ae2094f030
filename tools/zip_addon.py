"""Zip the addon with a Python of its own, to be unpacked into a Godot project."""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from devkit import loader

from kpcore import KomputeError, __version__
from kpcore.godot_install import bundle
from kpcore.godot_install.addon import copy_addon
from kpcore.godot_install.bundle.binaries import PLATFORMS, this_platform


def build(
    out: Path, platform: str, archive: Path | None = None, wheels: Path | None = None
) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        addon = Path(scratch, "addons", "kompute")
        copy_addon(loader.ADDON, addon)
        # executors/python/launcher.gd says why Godot must not find the extension by itself.
        (addon / "kompute.gdextension").rename(addon / "kompute.host")
        (addon / "kompute.gdextension.uid").unlink()
        runtime = addon / "runtime"
        archives = [archive] if archive else []
        report = bundle.assemble(addon, runtime, [platform], archives, wheels, is_game=False)
        (runtime / ".gdignore").touch()
        # A file whose line ends git changed would count as damaged.
        (runtime / ".gitattributes").write_text("* -text\n")
        print(*report.summaries, *report.warnings, sep="\n")
        name = out.absolute() / f"kompute-{__version__}-{platform}"
        return Path(shutil.make_archive(str(name), "zip", scratch, "addons"))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python tools/dev.py zip", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("dist"), metavar="DIR")
    parser.add_argument("--platform", choices=PLATFORMS, default=this_platform())
    parser.add_argument("--python-archive", type=Path, metavar="FILE", help="default: this Python")
    parser.add_argument("--wheels", type=Path, metavar="DIR", help="default: those that pip finds")
    options = parser.parse_args()
    if options.platform != this_platform() and not options.python_archive:
        parser.error(f"--platform {options.platform} needs a --python-archive for that platform")
    try:
        print(build(options.out, options.platform, options.python_archive, options.wheels))
    except (KomputeError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
