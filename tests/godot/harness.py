"""Runs the real Godot on a throwaway project, and holds its log to account."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from devkit import engine
from devkit.shell import ROOT

from kpcore.godot_install import install

HERE = Path(__file__).parent
CASES = HERE / "cases"
TIME_LIMIT = 90
COMPLAINT = re.compile(
    r"ERROR|WARNING|Vulkan validation|Traceback|leaked|still in use|crash|not supported yet"
)
SETTINGS = """config_version=5
[application]
config/name="Kompute test"
run/main_scene="res://cases/runner.tscn"
run/flush_stdout_on_print=true
"""


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def functions_in(script):
    return re.findall(r"^func (\w+)\(", (CASES / f"{script}.gd").read_text(), re.MULTILINE)


def cases_in(script):
    return [name.removeprefix("test_") for name in functions_in(script) if name.startswith("test_")]


def run_for_a_while(command, **options):
    """The exit code and the log. A hang ends the whole process group, Xvfb included."""
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        **options,
    ) as process:
        try:
            log = process.communicate(timeout=TIME_LIMIT)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            pytest.fail(f"Godot ran for over {TIME_LIMIT} s:\n{process.communicate()[0]}")
    return process.returncode, log


def has_passed(log):
    """Whether a case ran to its end, and checked something."""
    return re.search(r"^PASSED [1-9]\d* checks$", log, re.MULTILINE)


def complaints(log, tolerated=()):
    """The errors, warnings and leaks in a log, less the errors that the case said it expects."""
    lines = log.splitlines()
    expected = {line.removeprefix("EXPECTED ") for line in lines if line.startswith("EXPECTED ")}
    logged = {line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")}
    return [f"never logged: {message}" for message in expected - logged] + [
        line
        for line in lines
        if COMPLAINT.search(line)
        and line.removeprefix("ERROR: ").removeprefix("EXPECTED ") not in expected
        and not any(re.search(pattern, line) for pattern in tolerated)
    ]


class Project:
    def __init__(self, godot, folder):
        self.godot = godot
        self.folder = folder
        self.addon = folder / "addons" / "kompute"
        shutil.copytree(CASES, folder / "cases")
        (folder / "project.godot").write_text(SETTINGS)
        install(folder)
        # The cases need no import, but an export template complains if this file is absent.
        (folder / ".godot" / "global_script_class_cache.cfg").write_text("list=[]\n")

    def home(self):
        """The variables that give Godot a home of its own, but for a cache that the tests share."""
        own = str(self.folder.parent / "home")
        shared = os.environ["KPCORE_CACHE"]
        return {"XDG_DATA_HOME": own, "XDG_CONFIG_HOME": own, "XDG_CACHE_HOME": shared}

    def run(self, *arguments, window=False, tolerated=(), **variables):
        """Run Godot to a clean exit, and return its log."""
        variables |= self.home()
        # The software driver takes seconds to compile a plan, so the tests share what it compiled.
        variables["MESA_SHADER_CACHE_DIR"] = str(ROOT / ".cache" / "mesa")
        # Waking its threads costs more than these small dispatches and windows do.
        variables["LP_NUM_THREADS"] = "0"
        command = [self.godot, "--path", self.folder]
        if window:
            self._share_shaders()
            screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1280x720x24"]
            drivers = ["--rendering-driver", "vulkan", "--audio-driver", "Dummy"]
            command = [*screen, *command, "--display-driver", "x11", *drivers]
        else:
            command.append("--headless")
        environment = engine.environment(self.godot) | variables
        code, log = run_for_a_while([*command, *arguments], env=environment)
        assert complaints(log, tolerated) == [], log
        assert code == 0, log
        return log

    def case(self, script, name, *arguments, engine=(), **options):
        """Run one `test_` function of a script in cases/. `engine` holds options for Godot."""
        log = self.run(*engine, "--", script, f"test_{name}", *map(str, arguments), **options)
        assert has_passed(log), log
        return log

    def each(self, script, device, skipped="$", **options):
        """Run a script's cases in one start of Godot, but for those that a pattern matches."""
        log = self.case(script, "each", device, skipped, **options)
        wanted = [name for name in cases_in(script) if not re.match(skipped, name)]
        assert re.findall(r"^CASE test_(\w+)$", log, re.MULTILINE) == wanted

    def extend_bridge(self):
        """Give the cases the operations in bridge/."""
        shutil.copytree(HERE / "bridge", self.addon / "python" / "bridge", dirs_exist_ok=True)

    def name_python(self, executable, paths="[]"):
        text = f'[python]\nexecutable="{executable}"\npaths={paths}\n'
        (self.addon / "python.cfg").write_text(text)

    def load_extensions(self, *paths):
        listing = self.folder / ".godot" / "extension_list.cfg"
        listing.write_text("".join(f"res://{path}\n" for path in paths))

    def _share_shaders(self):
        """Godot takes a second to compile its own shaders, and keeps them in user://."""
        name = re.search(r'config/name="(.*)"', (self.folder / "project.godot").read_text())[1]
        cache = self.folder.parent / "home/godot/app_userdata" / name / "shader_cache"
        shared = Path(os.environ["KPCORE_CACHE"], "godot_shaders")
        if not cache.exists():
            shared.mkdir(exist_ok=True)
            cache.parent.mkdir(parents=True, exist_ok=True)
            cache.symlink_to(shared)
