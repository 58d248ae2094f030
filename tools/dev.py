"""Set up, run, test, time and ship Kompute for Godot. Each command does its own set-up first.

usage: python tools/dev.py COMMAND

  demo [GODOT ARGS]            run the demo; without a display, print what it learns
  test [--full] [PYTEST ARGS]  run the linters and the tests; with pytest's arguments, only pytest
  setup                        make .venv, build the loader, fetch a Vulkan driver and Godot
  fetch-model                  fetch the language model of the shopkeeper demo (24 MB)
  godot -- ARGS                run the engine with its environment set
  bench [ARGS]                 time kpcore beside its peers; `bench game` times the addon
  export --runtime none|python --out DIR
                               export the demo for Linux; `-- --selftest` makes the game test itself
  zip [--out DIR] [ARGS]       zip the addon with a Python of its own; `zip --help` lists the rest
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036 (this file is what an old Python meets first)
    sys.exit("Kompute for Godot needs Python 3.11 or later.")

from devkit import engine, setup, shipping
from devkit.shell import ROOT, SetupError, say

LINTERS = (
    ("ruff", "check", "."),
    ("ruff", "format", "--check", "."),
    ("mypy",),
    ("gdlint", "addons/kompute", "godot_demo", "tests", "benchmarks"),
    ("lint-imports",),
)
# The tests of one file share projects and exports, so they stay on one worker. tests/conftest.py
# orders the files.
WORKERS = ("--numprocesses=2", "--dist=loadfile", "--no-loadscope-reorder")


def demo(arguments: "list[str]") -> int:
    headless = [] if engine.has_display() else ["--headless"]
    return godot(["--path", str(ROOT), *headless, *arguments])


def test(arguments: "list[str]") -> int:
    setup.everything()
    if "--full" in arguments:
        setup.virtual_environment("peers")
    if not set(arguments) <= {"--full"}:
        return _in_venv(setup.PYTHON.with_name("pytest"), *arguments)
    # The workers fill the cores. Threads of their own would only fight over them.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    # A failure does not stop the rest, so that one run shows everything there is to mend.
    with ThreadPoolExecutor(1) as beside:
        linting = beside.map(_lint, LINTERS)
        say(" ".join(["pytest", *WORKERS, *arguments]))
        code = _in_venv(setup.PYTHON.with_name("pytest"), *WORKERS, *arguments)
    failed = ["pytest"] if code else []
    for command, done in zip(LINTERS, linting, strict=True):
        say(" ".join(command))
        print(done.stdout, end="", flush=True)
        failed += command[:1] if done.returncode else []
    say(f"Failed: {', '.join(failed)}" if failed else "All passed")
    return 1 if failed else 0


def set_up(arguments: "list[str]") -> int:
    if arguments:
        raise SetupError(f"setup takes no arguments, but was given {' '.join(arguments)}.")
    say(f"Ready, with Python at {setup.PYTHON} and Godot at {setup.everything()}")
    return 0


def fetch_model(arguments: "list[str]") -> int:
    if arguments:
        raise SetupError(f"fetch-model takes no arguments, but was given {' '.join(arguments)}.")
    setup.everything()
    return _in_venv(setup.PYTHON, str(ROOT / "tools" / "fetch_model.py"))


def godot(arguments: "list[str]") -> int:
    program = setup.everything()
    return subprocess.call([str(program), *arguments], env=engine.environment(program))


def bench(arguments: "list[str]") -> int:
    setup.everything()
    # These need no peers, which are gigabytes.
    if arguments[:1] not in (["game"], ["renderer"], ["window"], ["pixels"], ["sequences"]):
        setup.virtual_environment("bench")
    return _in_venv(setup.PYTHON, "-m", "benchmarks", *arguments)


def export(arguments: "list[str]") -> int:
    parser = argparse.ArgumentParser(prog="python tools/dev.py export")
    parser.add_argument("--runtime", choices=shipping.RUNTIMES, required=True)
    parser.add_argument("--out", type=Path, metavar="DIR", required=True)
    options = parser.parse_args(arguments)
    if sys.platform != "linux":
        raise SetupError("This exports for Linux, on Linux. Elsewhere, use Godot's Export dialog.")
    game = shipping.export_demo(setup.everything(), setup.PYTHON, options.runtime, options.out)
    say(f"Exported {game}")
    return 0


def zip_addon(arguments: "list[str]") -> int:
    setup.everything()
    return subprocess.call([str(setup.PYTHON), str(ROOT / "tools" / "zip_addon.py"), *arguments])


def _lint(command: "tuple[str, ...]") -> "subprocess.CompletedProcess[str]":
    """Its output is kept, since pytest has the terminal meanwhile."""
    words = [str(setup.PYTHON.with_name(command[0])), *command[1:]]
    return subprocess.run(
        words, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )


def _in_venv(program: Path, *arguments: str) -> int:
    path = os.pathsep.join([str(setup.PYTHON.parent), os.environ.get("PATH", "")])
    return subprocess.call([str(program), *arguments], cwd=ROOT, env=dict(os.environ, PATH=path))


def main(words: "list[str]") -> int:
    commands = {"demo": demo, "test": test, "setup": set_up, "godot": godot, "bench": bench}
    commands |= {"export": export, "zip": zip_addon, "fetch-model": fetch_model}
    if words[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    if not words or words[0] not in commands:
        print(__doc__, file=sys.stderr)
        return 2
    try:
        return commands[words[0]](words[2:] if words[1:2] == ["--"] else words[1:])
    except SetupError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
