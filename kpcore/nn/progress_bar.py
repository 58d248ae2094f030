"""A line in the terminal that shows how far training has come."""

from __future__ import annotations

import sys

from kpcore.runtime.fit import Fit

WIDTH = 24


def run_to_end(fit: Fit, epochs: int, shown: bool | None) -> None:
    """With None, the bar shows only if the error stream is a terminal."""
    stream = sys.stderr
    shown = stream is not None and (stream.isatty() if shown is None else shown)
    try:
        while not fit.done:
            fit.advance()
            if shown:
                bar = "#" * (WIDTH * fit.iteration // epochs)
                line = f"[{bar:<{WIDTH}}] epoch {fit.iteration}/{epochs}, loss {fit.loss:<10.4g}"
                print(f"\r{line} on {fit.device}", end="", file=stream, flush=True)
    finally:
        fit.cancel()
        if shown:
            print(file=stream)
