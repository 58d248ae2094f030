"""Run as a program, prints what Godot needs to embed this Python, as one line of JSON.

A Python that cannot start ends its process. Trying it here first keeps that from ending the game.
"""

import json
import os
import sys
import sysconfig

OLDEST = (3, 11)


def find_library() -> "str | None":
    major, minor = sys.version_info[:2]
    setting = sysconfig.get_config_var
    version = setting("LDVERSION") or f"{major}.{minor}"
    folders = [setting("LIBDIR"), os.path.join(sys.base_prefix, "lib"), sys.base_prefix]
    if setting("LIBDIR") and setting("MULTIARCH"):
        folders.append(os.path.join(setting("LIBDIR"), setting("MULTIARCH")))
    names = [f"libpython{version}{suffix}" for suffix in (".so.1.0", ".so", ".dylib")]
    names += [f"python{major}{minor}.dll", setting("PYTHONFRAMEWORK")]
    paths = (os.path.join(folder, name) for folder in folders if folder for name in names if name)
    return next((path for path in paths if os.path.isfile(path)), None)


def describe() -> "dict[str, str]":
    version = "{}.{}".format(*sys.version_info)
    if sys.version_info < OLDEST:
        return {"error": f"it is Python {version}, and 3.11 or later is needed"}
    library = find_library()
    if library is None:
        return {
            "error": f"it has no shared library (on Debian and Ubuntu, install libpython{version}; "
            "from source, configure with --enable-shared)"
        }
    homes = dict.fromkeys([sys.base_prefix, sys.base_exec_prefix])
    return {"library": library, "home": os.pathsep.join(homes)}


if __name__ == "__main__":
    print(json.dumps(describe()))
