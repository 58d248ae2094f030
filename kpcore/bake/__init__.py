"""Bakes plans into files that Godot plays with no Python. docs/renderer.md is the manual."""

from kpcore.bake.project import bake, bake_again, bake_project
from kpcore.bake.replay import Replay

__all__ = ["Replay", "bake", "bake_again", "bake_project"]
