"""Writes the Unicode tables of the addon's tokenizer. Run it after upgrading `tokenizers`.

An exported game may have no Unicode data of its own. The tables come from asking Hugging Face's
library about every character, since its parts follow different versions of Unicode, and the ids
must be the same as its own.
"""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

from tokenizers import Regex, normalizers, pre_tokenizers

PATH = Path(__file__).parents[1] / "addons" / "kompute" / "tokenizer" / "unicode.json"
CREDIT = "Made from the Unicode Character Database, (c) Unicode, Inc., under the Unicode License v3"
CHARACTERS = [chr(code) for code in range(1, 0x110000) if not 0xD800 <= code < 0xE000]
HANGUL = range(0xAC00, 0xD7A4)
"""These syllables come apart and together by a formula."""
FIRST_MARK, LAST_MARK = "\u0334", "\u0345"
"""The marks with the lowest and the highest combining class."""

decompose: Callable[[str], str] = normalizers.NFD().normalize_str
compose: Callable[[str], str] = normalizers.NFC().normalize_str


def character_class(is_member: Callable[[str], bool]) -> str:
    """What goes between the brackets of a regular expression."""
    codes = [ord(character) for character in CHARACTERS if is_member(character)]
    ranges = []
    for _, group in groupby(enumerate(codes), lambda pair: pair[1] - pair[0]):
        run = [code for _, code in group]
        ranges.append("-".join(f"\\x{{{code:x}}}" for code in sorted({run[0], run[-1]})))
    return "".join(ranges)


def bert(option: str) -> Callable[[str], str]:
    """BERT's normalizer with one option on."""
    options = dict.fromkeys(
        ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase"), False
    )
    normalize: Callable[[str], str]
    normalize = normalizers.BertNormalizer(**options | {option: True}).normalize_str
    return normalize


def category(escape: str) -> str:
    """As a file's own patterns mean it."""
    others = pre_tokenizers.Split(Regex(escape), "removed").pre_tokenize_str
    return character_class(lambda it: not others(it))


def classes() -> dict[str, str]:
    clean, pad, strip = bert("clean_text"), bert("handle_chinese_chars"), bert("strip_accents")
    strip_marks = normalizers.StripAccents().normalize_str
    words = pre_tokenizers.BertPreTokenizer().pre_tokenize_str
    digits = pre_tokenizers.Digits().pre_tokenize_str
    runs = pre_tokenizers.Whitespace().pre_tokenize_str
    return {
        "control": character_class(lambda it: not clean(it)),
        "chinese": character_class(lambda it: pad(it) != it),
        "accent": character_class(lambda it: not strip(it)),
        "mark": character_class(lambda it: not strip_marks(it)),
        "punctuation": character_class(lambda it: len(words(f"a{it}a")) == 3),
        "digit": character_class(lambda it: len(digits(f"a{it}a")) == 3),
        "word": character_class(lambda it: len(runs(f"a{it}a")) == 1),
    } | {name: category(name) for name in (r"\p{L}", r"\p{M}", r"\p{N}")}


def changes(change: Callable[[str], str]) -> list[list[int]]:
    """Each character that changes, followed by what it becomes."""
    changed = (it for it in CHARACTERS if change(it) != it and ord(it) not in HANGUL)
    return [[ord(it), *map(ord, change(it))] for it in changed]


def combining_classes() -> list[list[int]]:
    """Each mark that the library puts in order, and its class."""
    marks = (it for it in CHARACTERS if unicodedata.combining(it) and decompose(it) == it)
    return [
        [ord(mark), unicodedata.combining(mark)]
        for mark in marks
        if any(decompose(pair) != pair for pair in (mark + FIRST_MARK, LAST_MARK + mark))
    ]


def compositions() -> list[list[int]]:
    """Each pair that composes, followed by what it becomes."""
    found = []
    for whole in CHARACTERS:
        parts = unicodedata.decomposition(whole).split()
        if len(parts) == 2 and not parts[0].startswith("<"):
            pair = [int(part, 16) for part in parts]
            if compose("".join(map(chr, pair))) == whole:
                found.append([*pair, ord(whole)])
    return found


def text() -> str:
    tables = {
        "credit": CREDIT,
        "classes": classes(),
        "lowercase": changes(normalizers.Lowercase().normalize_str),
        "decompositions": changes(decompose),
        "combining_classes": combining_classes(),
        "compositions": compositions(),
    }
    lines = [f'"{name}": {json.dumps(it, separators=(",", ":"))}' for name, it in tables.items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    PATH.write_text(text(), "utf-8", newline="\n")
