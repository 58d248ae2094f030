"""The package's build step: compile the loaders, and put the addon inside the wheel."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parent))

from devkit import loader

NOT_SHIPPED = {"__pycache__", "bin", "loader", "packages", "python.cfg", "runtime"}


class AddonHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        libraries = loader.build()
        if version == "editable":  # kpcore finds the checkout's own addon.
            return
        for path in loader.ADDON.rglob("*"):
            relative = path.relative_to(loader.ADDON)
            if path in libraries or (path.is_file() and NOT_SHIPPED.isdisjoint(relative.parts)):
                shipped = f"kpcore/godot_install/files/{relative.as_posix()}"
                build_data["force_include"][str(path)] = shipped
