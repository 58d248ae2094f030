"""Compiling GLSL to SPIR-V with glslang, through a cache on disk."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from kpcore.errors import ShaderError, UsageError
from kpcore.files import cache_folder, read_cached, read_file, write_cached
from kpcore.kompute.arguments import listed

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_VERSION = re.compile(r"^[ \t]*#[ \t]*version.*\n", re.MULTILINE)
_COMPLAINT = re.compile(r"ERROR: (.+?):(\d+): (.*)")
_TARGETS = ("vulkan1.0", "vulkan1.1", "vulkan1.2", "vulkan1.3")


def compile_source(
    glsl: str | os.PathLike[str],
    *,
    include_dirs: Iterable[str | os.PathLike[str]] = (),
    defines: Mapping[str, object] | None = None,
    target: str = "vulkan1.1",
) -> bytes:
    """Compile a compute shader, given as text or as a `Path`, and return its SPIR-V.

    `#include` searches `include_dirs`, after the file's own folder. A result is reused, even
    without glslang, until the source, an included file or an option changes.
    """
    folders, name = _folders(include_dirs), "the shader"
    if isinstance(glsl, os.PathLike):
        path = Path(glsl).absolute()
        glsl, name, folders = _read_text(path), str(path), [path.parent, *folders]
    if not isinstance(glsl, str):
        raise UsageError(f"Got {type(glsl).__name__} for GLSL. Pass a str or a Path.")
    if target not in _TARGETS:
        raise UsageError(f"Got {target!r} for the target. Choose from {', '.join(_TARGETS)}.")
    if not isinstance(defines, Mapping | None):
        raise UsageError(f'Got {defines!r:.80} for defines. Pass a dict, such as {{"SIZE": 64}}.')
    glsl = glsl.removeprefix("\ufeff")
    options = ["--target-env", target, *(_define(*item) for item in (defines or {}).items())]
    included = _included(glsl, folders, folders, {})
    key = repr((glsl, options, list(included.values())))
    stored = cache_folder() / "shaders" / hashlib.sha256(key.encode()).hexdigest()
    spirv = read_cached(stored)
    if not spirv:
        spirv = _run_glslang(glsl, name, options, folders, included)
        write_cached(stored, spirv)
    return spirv


def _folders(given: object) -> list[Path]:
    folders = [given] if isinstance(given, str | os.PathLike) else listed(given, "include_dirs")
    if not all(isinstance(folder, str | os.PathLike) for folder in folders):
        raise UsageError(f"Got {given!r:.80} for include_dirs. Pass a list of folders.")
    return [Path(folder).absolute() for folder in folders]


def _define(name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", str(name)) or "\n" in str(value):
        raise UsageError(f"Cannot define {name!r} as {value!r}. Use a GLSL name and one line.")
    if value is None:
        return f"-D{name}"
    return f"-D{name}={int(value) if isinstance(value, bool) else value}"


def _included(
    source: str, here: list[Path], folders: list[Path], found: dict[Path, str]
) -> dict[Path, str]:
    """Every file that an `#include` could mean, so that a change to any of them is noticed."""
    for name in _INCLUDE.findall(source):
        for folder in (*here, *folders):
            path = Path(os.path.normpath(folder / name))
            if path not in found and (folder / name).is_file():
                found[path] = _read_text(folder / name)
                # glslang looks beside every file in the chain of includes.
                _included(found[path], [(folder / name).parent, *here], folders, found)
    return found


def _run_glslang(
    source: str, name: str, options: list[str], folders: list[Path], included: Mapping[Path, str]
) -> bytes:
    program, text = _find_glslang(), source
    if _INCLUDE.search(source) and (version := _VERSION.search(source)):
        head, tail = source[: version.end()], source[version.end() :]
        line = head.count("\n") + 1
        text = f"{head}#extension GL_GOOGLE_include_directive : enable\n#line {line}\n{tail}"
    with tempfile.TemporaryDirectory(prefix="kpcore-") as folder:
        given, made = Path(folder, "kpcore.comp"), Path(folder, "kpcore.spv")
        given.write_bytes(text.encode())
        # glslang refuses a byte-order mark, so it finds copies of the text before the files.
        copies = Path(folder, "included")
        searched = [_within(copies, path) for path in folders]
        for path in searched:
            path.mkdir(parents=True, exist_ok=True)
        for path, content in included.items():
            _within(copies, path).parent.mkdir(parents=True, exist_ok=True)
            _within(copies, path).write_bytes(content.encode())
        options = [*options, *(f"-I{path}" for path in searched + folders)]
        command = [program, "-V", *options, "-o", made.name, given.name]
        try:
            run = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        except OSError as error:
            raise ShaderError(f"Could not run {program}: {error}. Install it again.") from error
        if run.returncode == 0 and made.exists():
            return made.read_bytes()
    output = (run.stdout + run.stderr).decode(errors="replace").replace(given.name, name)
    for path in included:
        output = output.replace(str(_within(copies, path).parent), str(path.parent))
    raise ShaderError(_explain(output, source, name))


def _within(root: Path, path: Path) -> Path:
    return root.joinpath(path.drive.strip(":\\"), *Path(os.path.normpath(path)).parts[1:])


def _explain(output: str, source: str, name: str) -> str:
    report = []
    for file, number, complaint in _COMPLAINT.findall(output):
        if "compilation terminated" not in complaint:
            report.append(f"{file}, line {number}: {complaint.strip()}")
            text = _read_text(Path(file)) if file != name and os.path.isfile(file) else source
            for line in text.split("\n")[int(number) - 1 : int(number)]:
                report.append(f"  {number} | {line.strip()}")
    if not _VERSION.search(source):
        report.append("Start it with `#version 450`. To compile a file, pass a Path, not a str.")
    return "\n".join(["The GLSL does not compile.", *(report or [output.strip()])])


def _find_glslang() -> str:
    chosen = os.environ.get("KPCORE_GLSLANG")
    names = [chosen] if chosen else ["glslang", "glslangValidator"]
    for name in names:
        if found := shutil.which(name):
            return os.path.abspath(found)
    raise ShaderError(
        f"Compiling GLSL needs glslang, but {' or '.join(names)} was not found. Install it "
        "(glslang-tools on Debian and Ubuntu, or the Vulkan SDK), set KPCORE_GLSLANG to the "
        "program, or pass SPIR-V."
    )


def _read_text(path: Path) -> str:
    return read_file(path).decode("utf-8-sig", errors="replace")
