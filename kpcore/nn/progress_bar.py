"""A line in the terminal that shows how far training has come."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

from kpcore.runtime.fit import Fit

WIDTH = 24


@contextlib.contextmanager
def progress_bar(shown: bool | None) -> Iterator[Callable[[float, str], None]]:
    """Gives a function that draws the share done and a text. None shows it only in a terminal."""
    stream = sys.stderr
    shown = stream is not None and (stream.isatty() if shown is None else shown)

    def draw(share: float, text: str) -> None:
        if shown:
            bar = "#" * int(WIDTH * min(share, 1))
            print(f"\r[{bar:<{WIDTH}}] {text}", end="", file=stream, flush=True)

    try:
        yield draw
    finally:
        if shown:
            print(file=stream)


def run_to_end(fit: Fit, epochs: int, shown: bool | None) -> None:
    try:
        with progress_bar(shown) as draw:
            while not fit.done:
                fit.advance()
                text = f"epoch {fit.iteration}/{epochs}, loss {fit.loss:<10.4g} on {fit.device}"
                draw(fit.iteration / epochs, text)
    finally:
        fit.cancel()
