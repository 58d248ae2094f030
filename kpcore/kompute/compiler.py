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
_COPY = re.compile(r"(?:\.[/\\])?kpcore-(\d+)\.glsl")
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
    included: dict[Path, str] = {}
    linked = _link(glsl, folders, included)
    key = repr((linked, options, list(included.values())))
    stored = cache_folder() / "shaders" / hashlib.sha256(key.encode()).hexdigest()
    spirv = read_cached(stored)
    if not spirv:
        spirv = _run_glslang(glsl, linked, name, options, included)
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


def _link(source: str, folders: list[Path], included: dict[Path, str]) -> str:
    """Point each `#include` at a numbered copy of its file, whose text is added to `included`.

    glslang would refuse the file itself if it began with a byte-order mark.
    """

    def include_copy(directive: re.Match[str]) -> str:
        candidates = (folder / directive[1] for folder in folders)
        found = next((path for path in candidates if path.is_file()), None)
        if found is None:
            return directive[0]
        path = Path(os.path.realpath(found))
        if path not in included:
            included[path] = ""  # It may include itself.
            # As glslang does, look beside every file in the chain of includes.
            included[path] = _link(_read_text(path), [found.parent, *folders], included)
        return f'#include "kpcore-{list(included).index(path)}.glsl"'

    return _INCLUDE.sub(include_copy, source)


def _run_glslang(
    source: str, linked: str, name: str, options: list[str], included: Mapping[Path, str]
) -> bytes:
    program, text = _find_glslang(), linked
    if _INCLUDE.search(text) and (version := _VERSION.search(text)):
        head, tail = text[: version.end()], text[version.end() :]
        line = head.count("\n") + 1
        text = f"{head}#extension GL_GOOGLE_include_directive : enable\n#line {line}\n{tail}"
    with tempfile.TemporaryDirectory(prefix="kpcore-") as folder:
        given, made = Path(folder, "kpcore.comp"), Path(folder, "kpcore.spv")
        given.write_bytes(text.encode())
        for index, content in enumerate(included.values()):
            Path(folder, f"kpcore-{index}.glsl").write_bytes(content.encode())
        command = [program, "-V", *options, "-o", made.name, given.name]
        try:
            run = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        except OSError as error:
            raise ShaderError(f"Could not run {program}: {error}. Install it again.") from error
        if run.returncode == 0 and made.exists():
            return made.read_bytes()
    output = (run.stdout + run.stderr).decode(errors="replace").replace(given.name, name)
    paths = {str(index): str(path) for index, path in enumerate(included)}
    output = _COPY.sub(lambda copy: paths.get(copy[1], copy[0]), output)
    raise ShaderError(_explain(output, source, name))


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
