"""A Python that travels with a game or with the addon: trimmed, relocatable, and with no program.

    runtime.json    what to load, and every file's size, which the launcher checks first
    python._pth     all of sys.path; it also makes Python ignore the environment and the registry
    *.so, *.dll     libpython, and the libraries that the system cannot be trusted to have
    lib/ modules/   the standard library and its extension modules
    packages/       numpy, kpcore and the rest
    bridge/         in a game, the addon's Python
    licenses/

The layout is the same on every platform, whatever the interpreter's own was.
"""

from kpcore.godot_install.bundle.assembly import assemble, discard

__all__ = ["assemble", "discard"]
