"""An extension that starts Python before the addon does, as py4godot would."""

import json
import subprocess
import sys
from pathlib import Path

from devkit import loader


def neighbour_in(folder):
    """Write `neighbour.gdextension` and its library, and give the variables that it needs."""
    source = Path(__file__).with_suffix(".c")
    loader.compile_library([source], folder / "neighbour.so", loader.this_target())
    (folder / "neighbour.gdextension").write_text(
        '[configuration]\nentry_symbol="neighbour_initialize"\ncompatibility_minimum="4.6"\n'
        '[libraries]\nlinux="neighbour.so"\n'
    )
    probe = [sys.executable, loader.ADDON / "python" / "bridge" / "probe.py"]
    python = json.loads(subprocess.check_output(probe))
    return {"NEIGHBOUR_LIBRARY": python["library"], "PYTHONHOME": python["home"]}
