"""Exporting a throwaway project, reading its pack, and playing it as a player would."""

import contextlib
import json
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from devkit import engine
from devkit.shell import CACHE, ROOT, VENV
from godot.harness import TIME_LIMIT, complaints, run_for_a_while

DRIVERS = "/usr/share/vulkan/icd.d"
# Godot says this of any game that is started with no HOME.
HOMELESS = ["shader cache folder"]


def export(project, platform, target, options=None, **preset):
    """Export with a new preset, as a pack alone if `target` is one. Gives the code and the log."""
    preset = {"name": "Game", "platform": platform, "runnable": False} | preset
    preset = {"export_filter": "all_resources", "include_filter": "", "exclude_filter": ""} | preset
    sections = {"preset.0": preset, "preset.0.options": options or {"unused": 0}}
    (project.folder / "export_presets.cfg").write_text(
        "".join(
            f"[{name}]\n"
            + "".join(
                f"{key}={json.dumps(value, default=str, ensure_ascii=False)}\n"
                for key, value in values.items()
            )
            for name, values in sections.items()
        )
    )
    target.parent.mkdir(exist_ok=True)
    mode = "--export-pack" if target.suffix == ".pck" else "--export-release"
    command = [project.godot, "--headless", "--path", project.folder, mode, "Game", target]
    return run_for_a_while(command, env=engine.environment(project.godot) | project.home())


def unpack(pack):
    """The files in a .pck, by their paths."""
    content = pack.read_bytes()
    magic, base, at = struct.unpack_from("<4s20xQQ", content)
    assert magic == b"GDPC"
    files, (count,), at = {}, struct.unpack_from("<I", content, at), at + 4
    for _ in range(count):
        (length,) = struct.unpack_from("<I", content, at)
        name, start, size = struct.unpack_from(f"<{length}sQQ", content, at + 4)
        files[name.rstrip(b"\0").decode()] = content[base + start : base + start + size]
        at += length + 40
    return files


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def move(game):
    """The game's new path, in a folder such as players have."""
    folder = game.parent.parent / "Mes jeux préférés"
    shutil.move(game.parent, folder)
    return folder / game.name


@contextlib.contextmanager
def screen():
    """Yields the variables that name a virtual display and the system's software driver."""
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1280x720x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield {
                "DISPLAY": f":{int(server.stdout.readline())}",
                "GALLIVM_PERF": "nopt",
                "VK_DRIVER_FILES": str(next(Path(DRIVERS).glob("lvp_icd*.json"))),
            }
        finally:
            server.terminate()


@dataclass
class Session:
    code: int
    log: str
    mapped: set[Path]

    @property
    def errors(self):
        return complaints(self.log, HOMELESS)

    @property
    def search_path(self):
        """sys.path, which the addon prints when Godot is verbose."""
        found = re.search(r"^Kompute: Python .* with sys\.path \[(.*)\]$", self.log, re.MULTILINE)
        return {Path(entry) for entry in re.findall(r"'(.*?)'", found[1])} if found else set()

    def borrowed(self, folder):
        """What it used of the checkout or of any Python, outside its own folder."""
        ours = [path.resolve() for path in (ROOT, CACHE, VENV, Path(sys.prefix))]
        outside = {path for path in self.mapped if not path.is_relative_to(folder)}
        return {path for path in self.search_path if not path.is_relative_to(folder)} | {
            path
            for path in outside
            if "python" in str(path).lower() or any(map(path.is_relative_to, ours))
        }


def play(game, *arguments, **variables):
    """Run a game with these variables alone, noting each file that it maps into memory."""
    window = ["--audio-driver", "Dummy", "--resolution", "160x90"]
    drivers = window if "DISPLAY" in variables else ["--headless"]
    mapped, ended = set(), threading.Event()

    def watch():
        while not ended.wait(0.02):
            with contextlib.suppress(OSError):
                maps = Path(f"/proc/{process.pid}/maps").read_text()
                mapped.update(re.findall(r" (/.*)", maps))

    # With no HOME, Godot keeps user:// in the working folder.
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(
            [game, *drivers, *arguments],
            env=variables,
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        ) as process,
    ):
        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            log = process.communicate(timeout=TIME_LIMIT)[0]
        finally:
            process.kill()
            ended.set()
            watcher.join()
    return Session(process.returncode, log, set(map(Path, mapped)))


def listed_in(runtime):
    return json.loads((runtime / "runtime.json").read_text())["sizes"]
