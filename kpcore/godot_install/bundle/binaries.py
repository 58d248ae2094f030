"""What a shared library runs on and links to, read from its ELF, PE or Mach-O headers.

Only 64-bit little-endian files are understood. Game developers cannot be expected to have binutils,
least of all for another platform.
"""

from __future__ import annotations

import platform
import re
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kpcore.errors import InputError
from kpcore.files import read_file

PLATFORMS = tuple(
    f"{system}.{machine}"
    for system in ("linux", "windows", "macos")
    for machine in ("x86_64", "arm64")
)
LIBRARY_NAME = re.compile(r"\.(so(\.\d+)*|dll|pyd|dylib)$", re.IGNORECASE)

_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NEEDED, _DT_STRTAB, _DT_RPATH, _DT_RUNPATH = 1, 5, 15, 29
_LC_LOAD_DYLIB, _LC_REEXPORT_DYLIB = 0xC, 0x8000001F


@dataclass(frozen=True)
class Binary:
    platforms: tuple[str, ...]  # Several for a universal Mach-O file.
    needs: tuple[str, ...]
    search_path: tuple[str, ...] = ()


def this_platform() -> str:
    """In Godot's words, as the loaders are named."""
    machine = platform.machine().lower()
    system = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)
    return f"{system}.{ {'amd64': 'x86_64', 'aarch64': 'arm64'}.get(machine, machine) }"


def read_binary(path: Path) -> Binary:
    content = read_file(path)
    readers = {
        b"\x7fE": _read_elf,
        b"MZ": _read_pe,
        b"\xcf\xfa": _read_macho,
        b"\xca\xfe": _read_fat,
    }
    try:
        return readers[content[:2]](content)
    except (KeyError, ValueError, StopIteration, struct.error) as error:
        raise InputError(
            f"{path.name} is damaged, or is not a library for x86-64 or arm64 on Linux, Windows or "
            "macOS. Download what holds it again."
        ) from error


def portable_elf(content: bytes) -> bytes:
    """The library without its debug information, or search paths that are this machine's."""
    result = bytearray(content)
    start, entries, strings = _dynamic(content)
    kept = [
        (tag, value)
        for tag, value in entries
        if tag not in (_DT_RPATH, _DT_RUNPATH)
        or all("ORIGIN" in part for part in _text(content, strings + value).split(":"))
    ]
    table = b"".join(struct.pack("<qQ", *entry) for entry in kept).ljust(16 * len(entries), b"\0")
    result[start : start + len(table)] = table
    # The system's loader reads segments alone, and sections that it does not need follow them.
    end = max(offset + size for _, offset, _, size in _segments(content))
    if end < 0.9 * len(content):
        del result[end:]
        struct.pack_into("<Q", result, 0x28, 0)
        struct.pack_into("<HH", result, 0x3C, 0, 0)
    return bytes(result)


def _text(content: bytes, start: int) -> str:
    return content[start : content.index(b"\0", start)].decode()


def _segments(content: bytes) -> Iterator[tuple[int, int, int, int]]:
    """The kind, offset, address and size in the file of each ELF segment."""
    start, stride, count = struct.unpack_from("<Q14xHH", content, 0x20)
    for index in range(count):
        yield struct.unpack_from("<I4xQQ8xQ", content, start + index * stride)


def _dynamic(content: bytes) -> tuple[int, list[tuple[int, int]], int]:
    """The offset and entries of the dynamic table, and the offset of its strings."""
    segments = list(_segments(content))
    _, start, _, size = next(segment for segment in segments if segment[0] == _PT_DYNAMIC)
    entries = list(struct.iter_unpack("<qQ", content[start : start + size]))
    entries = entries[: [tag for tag, _ in entries].index(0)]
    wanted = dict(entries)[_DT_STRTAB]
    strings = next(
        offset + wanted - address
        for kind, offset, address, size in segments
        if kind == _PT_LOAD and address <= wanted < address + size
    )
    return start, entries, strings


def _read_elf(content: bytes) -> Binary:
    machine = {62: "x86_64", 183: "arm64"}[struct.unpack_from("<H", content, 0x12)[0]]
    _, entries, strings = _dynamic(content)

    def texts(*tags: int) -> list[str]:
        return [_text(content, strings + value) for tag, value in entries if tag in tags]

    folders = [part for text in texts(_DT_RPATH, _DT_RUNPATH) for part in text.split(":") if part]
    return Binary((f"linux.{machine}",), tuple(texts(_DT_NEEDED)), tuple(folders))


def _read_pe(content: bytes) -> Binary:
    (header,) = struct.unpack_from("<I", content, 0x3C)
    code, count, optional_size = struct.unpack_from("<HH12xH", content, header + 4)
    machine = {0x8664: "x86_64", 0xAA64: "arm64"}[code]
    table = header + 24 + optional_size
    sections = [struct.unpack_from("<12xIII", content, table + 40 * row) for row in range(count)]

    def offset_of(wanted: int) -> int:
        offsets = (at + wanted - base for base, size, at in sections if 0 <= wanted - base < size)
        return int(next(offsets))

    needs: list[str] = []
    (imports,) = struct.unpack_from("<I", content, header + 24 + 120)
    while imports and (name := struct.unpack_from("<12xI", content, offset_of(imports))[0]):
        needs.append(_text(content, offset_of(name)))
        imports += 20
    return Binary((f"windows.{machine}",), tuple(needs))


def _read_macho(content: bytes, start: int = 0) -> Binary:
    code, count = struct.unpack_from("<4xI8xI", content, start)
    machine = {0x01000007: "x86_64", 0x0100000C: "arm64"}[code]
    needs, at = [], start + 32
    for _ in range(count):
        command, size, name = struct.unpack_from("<III", content, at)
        if command in (_LC_LOAD_DYLIB, _LC_REEXPORT_DYLIB):
            needs.append(_text(content, at + name))
        at += size
    return Binary((f"macos.{machine}",), tuple(needs))


def _read_fat(content: bytes) -> Binary:
    (count,) = struct.unpack_from(">I", content, 4)
    starts = [struct.unpack_from(">8xI", content, 8 + 20 * row)[0] for row in range(count)]
    slices = [_read_macho(content, start) for start in starts]
    needs = dict.fromkeys(name for part in slices for name in part.needs)
    return Binary(tuple(part.platforms[0] for part in slices), tuple(needs))
