"""Compile what has changed in shaders/ to the SPIR-V in kpcore/spirv/. Needs glslangValidator.

A kernel lists its builds in comments: `// variant NAME: DEFINE=1 FLAG`, or `// variant: ...` for
the plain one. `sources.json` holds a digest of what each build came from, so that a test can tell
stale SPIR-V whatever the files' dates or the compiler's version.
"""

from __future__ import annotations

import hashlib
import json
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from devkit import debian

ROOT = Path(__file__).resolve().parents[1]
SHADERS = ROOT / "shaders"
SPIRV = ROOT / "kpcore" / "spirv"
DIGESTS = SPIRV / "sources.json"


@dataclass(frozen=True)
class Build:
    name: str
    source: Path
    defines: tuple[str, ...]

    @property
    def output(self) -> Path:
        return SPIRV / f"{self.name}.spv"

    def digest(self) -> str:
        return hashlib.sha256(_with_includes(self.source).encode()).hexdigest()[:16]

    def tool(self, name: str) -> list[str]:
        """Cooperative matrices need glslang 13 or later, and SPIRV-Tools of the same age."""
        return debian.with_newer_libraries(name) if "mixed" in self.name else [name]

    def compile(self) -> None:
        self.output.parent.mkdir(parents=True, exist_ok=True)
        # Godot's RenderingDevice is surest with the default target; subgroups need Vulkan 1.1.
        target = "vulkan1.1" if "SUBGROUPS" in self.defines else "vulkan1.0"
        compiler = self.tool("glslangValidator")
        command = [*compiler, "--quiet", "-g0", "-V", "--target-env", target]
        defines = [f"-D{define}" for define in self.defines]
        subprocess.run([*command, *defines, "-o", self.output, self.source], check=True)


def builds() -> Iterator[Build]:
    for source in sorted(SHADERS.rglob("*.comp")):
        kernel = source.relative_to(SHADERS).with_suffix("").as_posix()
        variants = re.findall(r"^// variant ?(\w*):(.*)$", source.read_text(), re.MULTILINE)
        for variant, defines in variants or [("", "")]:
            yield Build(f"{kernel}.{variant}".rstrip("."), source, tuple(defines.split()))


def _with_includes(source: Path) -> str:
    text = source.read_text()
    included = re.findall(r'^#include "(.+)"', text, re.MULTILINE)
    return text + "".join(_with_includes(source.parent / name) for name in included)


def main() -> None:
    wanted = list(builds())
    built = json.loads(DIGESTS.read_text()) if DIGESTS.exists() else {}
    for build in wanted:
        if built.get(build.name) != build.digest() or not build.output.exists():
            build.compile()
    for stale in set(SPIRV.rglob("*.spv")) - {build.output for build in wanted}:
        stale.unlink()
    digests = {build.name: build.digest() for build in wanted}
    DIGESTS.write_text(json.dumps(digests, indent=2) + "\n")


if __name__ == "__main__":
    main()
