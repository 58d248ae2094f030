"""`kpcore godot install`: put the addon into a Godot project and tie it to this Python."""

from kpcore.godot_install.addon import install

__all__ = ["install"]
