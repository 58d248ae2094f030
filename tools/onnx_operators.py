"""Write docs/onnx-operators.md from the converters. A test fails when the page is out of date."""

from __future__ import annotations

import inspect
import textwrap
from collections import defaultdict
from pathlib import Path

import onnx

from kpcore.onnx.functions import EXPANDED
from kpcore.onnx.operators.table import (
    CONTEXT,
    CONVERTERS,
    NEWEST_OPSET,
    OLDEST_OPSET,
    domain_and_name,
    parameters_of,
)
from kpcore.onnx.operators.tensor import TYPES
from kpcore.onnx.reading import READ_ATTRIBUTES
from kpcore.onnx.upgrading import UPGRADED_ATTRIBUTES

PAGE = Path(__file__).resolve().parents[1] / "docs" / "onnx-operators.md"
TEMPLATE = """# ONNX operators

[`kpcore.onnx.load`](onnx.md) reads these {count} operators, in opsets {oldest} to {newest}.
`python tools/onnx_operators.py` writes this page from the code.

Tensors may be {types}.
Sequences, bfloat16, 8-bit floats and strings are refused, except for a classifier's labels.

## Without attributes

{plain}.

## Expanded into other operators

These are replaced by ONNX's own definitions of them:

{expanded}.

## With attributes

Where values are in brackets, only those are supported.

| Operator | Supported attributes | Refused attributes |
|---|---|---|
{rows}"""


def page() -> str:
    defined = _attributes()
    names = sorted({*CONVERTERS, *EXPANDED, *READ_ATTRIBUTES})
    names = [name for name in names if not name.startswith("kpcore.")]
    converted = [name for name in names if name not in EXPANDED]
    return TEMPLATE.format(
        count=len(names),
        oldest=OLDEST_OPSET,
        newest=NEWEST_OPSET,
        types=", ".join(dtype.name for dtype in TYPES.values()),
        plain=textwrap.fill(", ".join(name for name in converted if not defined[name]), 100),
        expanded=textwrap.fill(", ".join(sorted(EXPANDED)), 100),
        rows="".join(_row(name, sorted(defined[name])) for name in converted if defined[name]),
    )


def _attributes() -> dict[str, set[str]]:
    """Those that each operator has in any opset of the range."""
    found = defaultdict[str, set[str]](set)
    for op in {*CONVERTERS, *READ_ATTRIBUTES}:
        domain, name = domain_and_name(op)
        for opset in range(1 if domain else OLDEST_OPSET, NEWEST_OPSET + 1):
            if onnx.defs.has(name, opset, domain):
                found[op].update(onnx.defs.get_schema(name, opset, domain).attributes)
        if not onnx.defs.has(name, domain):
            # ONNX does not define it, so only its converter says what it has.
            own = inspect.signature(CONVERTERS[op]).parameters.values()
            found[op] = {item.name for item in own if item.kind == item.KEYWORD_ONLY} - {*CONTEXT}
    return found


def _row(op: str, attributes: list[str]) -> str:
    taken = dict.fromkeys(READ_ATTRIBUTES.get(op, ()), tuple[object, ...]())
    taken |= UPGRADED_ATTRIBUTES.get(op, {})
    taken |= parameters_of(op) if op in CONVERTERS else {}
    supported = (
        f"`{name}`" + (f" ({', '.join(map(str, taken[name]))})" if taken[name] else "")
        for name in attributes
        if name in taken
    )
    refused = (f"`{name}`" for name in attributes if name not in taken)
    return f"| {op} | {', '.join(supported)} | {', '.join(refused)} |\n".replace("|  |", "| |")


if __name__ == "__main__":
    PAGE.write_text(page())
