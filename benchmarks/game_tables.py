"""The tables that the suites in Godot print."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from benchmarks.timing import met

Row = tuple[str, str, str, str]  # Name, measure, value, verdict.
Table = tuple[str, list[Row]]


def show(title: str, rows: Iterable[Row]) -> None:
    print(f"\n{title}\n\n| {'':2} | {'Measure':64} | {'Value':>11} | {'Target':22} |")
    print(f"|{'-' * 4}|{'-' * 66}|{'-' * 12}:|{'-' * 24}|", flush=True)
    for name, measure, value, verdict in rows:
        print(f"| {name:2} | {measure:64} | {value:>11} | {verdict:22} |", flush=True)


def timed(name: str, measure: str, times: Any, most: float = 0.0, least: float = 0.0) -> Row:
    value = np.median(times)
    target = f"{least:g} to {most:g}" if least else f"{most:g}"
    is_met = (least or -np.inf) <= value <= most
    outcome = verdict(target, is_met) if most else ""
    return name, measure, f"{value:.3f} ms", outcome


def verdict(target: str, is_met: bool) -> str:
    return f"{target}: {met(is_met)}"
