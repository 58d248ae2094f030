"""Enabling the editor plugin in project.godot, whose other bytes stay as they are."""

from __future__ import annotations

import re

from kpcore.errors import InputError

PLUGIN = '"res://addons/kompute/plugin.cfg"'
STRING = r'"(?:[^"\\]|\\.)*"'
# Strings and comments are matched so that what they hold is not taken for a section or a key.
TOKEN = re.compile(
    rf"{STRING}|;[^\n]*"
    r"|(?:^|(?<=\r))[ \t]*(?:\[(?P<section>[\w.-]+)\]|(?P<key>enabled)[ \t]*=[ \t]*)",
    re.MULTILINE | re.DOTALL,
)
LIST = re.compile(rf"(?:PackedStringArray\s*\(|\[)(?P<items>(?:\s*{STRING}\s*,?)*)\s*[)\]]")


def with_plugin(settings: bytes) -> bytes:
    """The contents of a project.godot, with the plugin among those enabled."""
    if settings.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError("project.godot is in UTF-16, which Godot cannot read. Save it as UTF-8.")
    return _with_plugin(settings.decode("latin-1")).encode("latin-1")


def _with_plugin(text: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\r" if "\n" not in text and "\r" in text else "\n"
    section, found = None, None
    for token in TOKEN.finditer(text):
        section = token["section"] or section
        if token["key"] and section == "editor_plugins":
            found = token
    if found is None:
        # Godot merges a section that appears twice.
        added = f"\n[editor_plugins]\n\nenabled=PackedStringArray({PLUGIN})\n"
        return text + ("" if text.endswith(newline) else newline) + added.replace("\n", newline)
    listed = LIST.match(text, found.end())
    if listed is None:
        line = text.count("\n", 0, found.end()) + 1
        raise InputError(
            f"Line {line} of project.godot should list the enabled plugins, as "
            f"enabled=PackedStringArray({PLUGIN}). Mend or delete it, then run this again."
        )
    if PLUGIN in listed["items"]:
        return text
    items = listed["items"].rstrip()
    separator = "" if not items else " " if items.endswith(",") else ", "
    end = listed.start("items") + len(items)
    return text[:end] + separator + PLUGIN + text[end:]
