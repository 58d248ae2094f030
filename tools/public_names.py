"""Lists what users may rely on. Run it to rewrite tests/fixtures/public-names.txt.

tests/test_manual.py checks that the manual shows every name in the list.
"""

from __future__ import annotations

import argparse
import enum
import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import kpcore
from kpcore import cli, nn
from kpcore.bake import Replay
from kpcore.nn.datafile import Samples
from kpcore.nn.tracing import Layer
from kpcore.onnx import backend
from kpcore.runtime.backends import DeviceInfo
from kpcore.runtime.fit import Fit
from kpcore.runtime.session import Session

ROOT = Path(__file__).parents[1]
LISTING = ROOT / "tests" / "fixtures" / "public-names.txt"
MODULES = (kpcore, kpcore.errors, nn, kpcore.onnx, backend, kpcore.rl)
RETURNED = (DeviceInfo, Fit, Samples)
"""Users are handed these, and never import them."""
MADE_BY_KPCORE = (
    kpcore.Algorithm,
    kpcore.Commands,
    kpcore.Memory,
    kpcore.Sequence,
    nn.KernelTime,
    nn.Profile,
    backend.Prepared,
)
"""Their members are public, and their constructors are not."""
ONLY_CONSTRUCTED = (Layer, nn.SGD, nn.Adam, nn.CosineDecay, nn.StepDecay)
"""Their constructors are public, and their members are not."""
INTERNAL = {"KomputeFileLoader", "Port.spelt", "Prepared.model", "Profile.joined", "Profile.of"}
"""Classes and members, in either language, that only our own code uses."""
HOOKS = ("_observe", "_act", "_demonstrate", "_mask")
"""A game's scripts override these."""
_MEMBER = re.compile(r"(?:@\w+(?:\(.*?\))? )*(?:static )?(func|var|const|signal|enum) (\w+)")


def listing() -> str:
    lines = {*python_names(), *commands(cli._parser()), *gdscript_names()}
    return "\n".join(sorted(lines)) + "\n"


def python_names() -> Iterator[str]:
    for module in MODULES:
        own = [
            name
            for name, item in vars(module).items()
            if getattr(item, "__module__", "") == module.__name__ and not name.startswith("_")
        ]
        for name in getattr(module, "__all__", own):
            yield from _described(f"{module.__name__}.{name}", getattr(module, name))
    for kind in RETURNED:
        yield from _members(kind.__name__, kind)
    yield from (f"kpcore.{key}" for key, own in vars(kpcore).items() if isinstance(own, enum.Enum))
    yield from _described("kpcore.bake.Replay", Replay)
    for method in (Session.write, Session.run, Session.read):
        yield method.__qualname__ + _signature(method)


def _described(name: str, item: Any) -> Iterator[str]:
    if not inspect.isclass(item):
        yield name + (_signature(item) if inspect.isroutine(item) else "")
    elif issubclass(item, BaseException):
        yield f"{name}: {', '.join(base.__name__ for base in item.__bases__)}"
    elif issubclass(item, enum.Enum):
        yield from (f"{name}.{key} = {own.value}" for key, own in item.__members__.items())
    else:
        yield name + ("" if issubclass(item, MADE_BY_KPCORE) else _signature(item))
        if not issubclass(item, ONLY_CONSTRUCTED):
            yield from _members(name, item)


def _members(name: str, kind: type) -> Iterator[str]:
    names: set[str] = set()
    for base in (base for base in kind.__mro__ if base.__module__.startswith("kpcore")):
        names |= {*vars(base), *inspect.get_annotations(base)}
        for targets in re.findall(r"^ +(self\.[^=(\n]*) = ", inspect.getsource(base), re.MULTILINE):
            names.update(re.findall(r"self\.(\w+)", targets))
    for key in names:
        if not key.startswith("_") and f"{kind.__name__}.{key}" not in INTERNAL:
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
            for member, line in _declarations(path).items():
                if INTERNAL.isdisjoint({named[1], f"{named[1]}.{member}"}):
                    yield f"{named[1]}: {line}"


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
