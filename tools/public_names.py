"""Lists what users may rely on. Run it to rewrite tests/fixtures/public-names.txt."""

from __future__ import annotations

import argparse
import enum
import importlib
import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kpcore import cli

ROOT = Path(__file__).parents[1]
LISTING = ROOT / "tests" / "fixtures" / "public-names.txt"
MODULES = ("", ".bake", ".errors", ".godot_install", ".nn", ".onnx", ".onnx.backend", ".rl")
RETURNED = (("runtime.fit", "Fit"), ("runtime.backends", "DeviceInfo"), ("nn.datafile", "Samples"))
"""Users are handed these, and never import them."""
HOOKS = ("_observe", "_act", "_demonstrate")
"""A game's scripts override these."""
_MEMBER = re.compile(r"(?:@\w+(?:\(.*?\))? )*(?:static )?(func|var|const|signal|enum) (\w+)")


def listing() -> str:
    lines = {*python_names(), *commands(cli._parser()), *gdscript_names()}
    return "\n".join(sorted(lines)) + "\n"


def python_names() -> Iterator[str]:
    for module in (importlib.import_module(f"kpcore{suffix}") for suffix in MODULES):
        own = [
            name
            for name, item in vars(module).items()
            if getattr(item, "__module__", "") == module.__name__ and not name.startswith("_")
        ]
        for name in getattr(module, "__all__", own):
            yield from _described(f"{module.__name__}.{name}", getattr(module, name))
    for place, name in RETURNED:
        yield from _members(name, getattr(importlib.import_module(f"kpcore.{place}"), name))


def _described(name: str, item: Any) -> Iterator[str]:
    if not inspect.isclass(item):
        yield name + (_signature(item) if inspect.isroutine(item) else "")
    elif issubclass(item, BaseException):
        yield f"{name}: {', '.join(base.__name__ for base in item.__bases__)}"
    elif issubclass(item, enum.Enum):
        yield from (f"{name}.{key} = {own.value}" for key, own in item.__members__.items())
    else:
        yield name + _signature(item)
        yield from _members(name, item)


def _members(name: str, kind: type) -> Iterator[str]:
    names: set[str] = set()
    for base in (base for base in kind.__mro__ if base.__module__.startswith("kpcore")):
        names |= {*vars(base), *inspect.get_annotations(base)}
        for targets in re.findall(r"^ +(self\.[^=(\n]*) = ", inspect.getsource(base), re.MULTILINE):
            names.update(re.findall(r"self\.(\w+)", targets))
    for key in (key for key in names if not key.startswith("_")):
        item = getattr(kind, key, None)
        yield f"{name}.{key}" + (_signature(item) if inspect.isroutine(item) else "")


def _signature(function: Callable[..., Any]) -> str:
    """Without types, which break no caller."""
    parameters = [
        own.replace(annotation=own.empty)
        for own in inspect.signature(function).parameters.values()
        if own.name != "self"
    ]
    return re.sub(r"<function .*?>", "...", str(inspect.Signature(parameters)))


def commands(parser: argparse.ArgumentParser) -> Iterator[str]:
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for inner in action.choices.values():
                yield from commands(inner)
        elif action.dest != "help":
            yield f"$ {parser.prog} {' '.join(action.option_strings) or action.metavar}"
    yield f"$ {parser.prog}"


def gdscript_names() -> Iterator[str]:
    for path in (ROOT / "addons" / "kompute").rglob("*.gd"):
        if named := re.search(r"(?m)^(?:@abstract )?class_name (\w+)", path.read_text("utf-8")):
            yield from (f"{named[1]}: {line}" for line in _declarations(path).values())


def _declarations(path: Path) -> dict[str, str]:
    """By name, with those that it inherits from the addon's scripts."""
    text = re.sub(r"(?m)(^\s*|  )#.*", "", path.read_text("utf-8"))
    found: dict[str, str] = {}
    for line in _statements(text):
        if parent := re.fullmatch(r'extends "(.*)"', line):
            found |= _declarations(path.parent / parent[1])
        elif line.startswith("extends "):
            found["extends"] = line
        elif (member := _MEMBER.match(line)) and "preload(" not in line:
            if member[2].startswith("_") and member[2] not in HOOKS:
                continue
            # An inspector's ranges and hints break no script.
            plain = re.sub(r"@export(?!_enum)\w*(\(.*?\))?", "@export", line).rstrip(":")
            found[member[2]] = plain
    return found


def _statements(text: str) -> Iterator[str]:
    """Those at the top level, each on one line."""
    whole = ""
    for line in text.splitlines():
        if whole or line[:1].strip():
            whole += " " + line.strip()
            if sum(map(whole.count, "([{")) <= sum(map(whole.count, ")]}")):
                yield re.sub(r"(?<=[(\[{]) |,? (?=[)\]}])", "", whole.strip())
                whole = ""


if __name__ == "__main__":
    LISTING.write_text(listing(), "utf-8", newline="\n")
