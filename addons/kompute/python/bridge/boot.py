"""The first Python that runs inside Godot. The loader gets this file as text, not as a module."""

import importlib
import importlib.util
import os
import site
import sys
from collections.abc import Callable

PACKAGE = "kompute_bridge"


def boot(
    addon: str, bridge: str, paths: list[str], owned: bool, bytecode: str, verbose: bool
) -> Callable[[bytes], bytes]:
    """Import the bridge.

    `owned` is false in an interpreter that another extension started. `bytecode` is where a bundled
    Python may cache what it compiles, and is empty for any other.
    """
    # A shared interpreter may spell file names in ASCII, if that is the locale's encoding.
    addon, bridge = os.fsdecode(addon.encode()), os.fsdecode(bridge.encode())
    if owned and bytecode:
        sys.executable = ""  # A bundle has no program.
        sys.pycache_prefix, sys.dont_write_bytecode = bytecode, False
    if owned:
        sys.path[:0] = [path for path in paths if path not in sys.path]
        # A blocking call from the game waits this long for the worker to let go of the GIL.
        sys.setswitchinterval(1e-4)
    else:
        version = "python{}.{}".format(*sys.version_info)
        site.addsitedir(os.path.join(addon, "packages", version))
    importlib.invalidate_caches()
    if verbose:
        print(f"Kompute: Python {sys.version.split()[0]}, with sys.path {sys.path}", flush=True)
    try:
        _import_kpcore()
    except Exception as error:
        version = "{}.{}".format(*sys.version_info)
        raise ImportError(f"Python {version} cannot import kpcore ({error})") from error

    spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(bridge, "__init__.py"))
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    invoke: Callable[[bytes], bytes] = importlib.import_module(f"{PACKAGE}.dispatch").invoke
    return invoke


def _import_kpcore() -> None:
    # OpenBLAS's threads fight Godot's for the cores. It reads this once, as numpy is imported, so
    # programs that the game starts later need not inherit it.
    limit = "OPENBLAS_NUM_THREADS"
    was_set = limit in os.environ
    os.environ.setdefault(limit, "1")
    try:
        importlib.import_module("numpy")
        importlib.import_module("kpcore")
    finally:
        if not was_set:
            del os.environ[limit]
