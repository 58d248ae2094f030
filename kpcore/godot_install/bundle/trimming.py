"""Which files a bundle takes from an interpreter and from packages."""

from __future__ import annotations

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from kpcore.godot_install.bundle.interpreters import Interpreter

# Tools, servers and toolkits. Most of the libraries that Python links to go with them.
STANDARD_LIBRARY = """
    __hello__ __phello__ _pyrepl antigravity config-* curses dbm dist-packages distutils ensurepip
    idlelib lib-dynload lib2to3 msilib pydoc_data site-packages sitecustomize sqlite3 test this
    tkinter turtle turtledemo venv wsgiref xml xmlrpc EXTERNALLY-MANAGED LICENSE
"""
MODULES = """
    _bz2 _crypt _ctypes_test _curses* _dbm _elementtree _gdbm _hashlib _lzma _msi _sqlite3 _ssl
    _test* _tkinter _uuid _xx* _zstd audioop nis ossaudiodev pyexpat readline winsound xx*
"""
# What is needed only to test a package, to check types or to compile against it.
PACKAGES = """
    ../* bin/* */tests/* */test/* *.pyi *.pxd *.pyx *.h *.c *.cc *.cpp *.a *.lib *.pc *.ini *.in
    *.proto *.proto3 *.pth *.dist-info/direct_url.json */conftest.py numpy/_core/include/*
    numpy/_pyinstaller/* numpy/distutils/* numpy/f2py/* numpy/random/_examples/* onnx/backend/*
"""
# A game exports nothing, and has no command line.
KPCORE_IN_A_GAME = "godot_install/* cli.py __main__.py"
# The editor already has the addon, of which the wheel holds a copy.
KPCORE_IN_THE_EDITOR = "godot_install/files/*"


def is_left_out(name: str | PurePath, patterns: str) -> bool:
    path = PurePath(name)
    return "__pycache__" in path.parts or any(
        fnmatchcase(path.as_posix(), pattern) for pattern in patterns.split()
    )


def files_in(folder: Path, left_out: str = "") -> Iterator[tuple[str, Path]]:
    """Each file below a folder, after its name from there."""
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if path.is_file() and not is_left_out(path.relative_to(folder), left_out):
                yield path.relative_to(folder).as_posix(), path


def interpreter_files(interpreter: Interpreter) -> dict[str, Path]:
    files = {}
    for entry in interpreter.standard_library.iterdir():
        if is_left_out(entry.name.partition(".")[0], STANDARD_LIBRARY):
            continue
        inside = files_in(entry, "test/* tests/*") if entry.is_dir() else [("", entry)]
        for name, path in inside:
            if path.suffix in (".py", ".pyc") and path.is_file():
                files[PurePath("lib", entry.name, name).as_posix()] = path
    for module in interpreter.modules.glob("*"):
        is_wanted = not is_left_out(module.name.partition(".")[0], MODULES)
        if is_wanted and module.suffix in (".so", ".pyd"):
            files[f"modules/{module.name}"] = module
    return files
