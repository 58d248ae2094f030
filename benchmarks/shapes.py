"""Shapes that no kernel was tuned for beside those that were, and a large product."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Sequence

import numpy as np

from benchmarks import timing
from benchmarks.network_workloads import Workload
from kpcore.compiler.network.inference import compile_inference, output_port
from kpcore.graph.value import variable
from kpcore.runtime.backends import choose
from kpcore.runtime.session import Session

BATCHES = {256: 256, 1000: 1024, 4096: 4096, 65536: 65536}
"""Each with the batch that it is measured against."""
WIDTHS, USUAL_WIDTH = (48, 64, 100), 64
MOST_COST = 1.5
SIDE, SHARE_OF_CUBLAS, REPEATS = 4096, 0.65, 8


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="bench shapes", description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--only", choices=("neighbours", "product"))
    options = parser.parse_args(arguments)
    if options.only != "product":
        columns = {f"Batch {size:,}": _neighbours(size, options.device) for size in BATCHES}
        title = f"µs a step, and the cost of a multiply-add against width {USUAL_WIDTH}'s"
        timing.print_table(title, columns)
    if options.only != "neighbours":
        timing.print_table("µs", {f"{SIDE:,}³ product": _product(options.device)})


def _neighbours(batch: int, device: str) -> dict[str, str]:
    def measure(width: int, rows: int) -> tuple[float, float]:
        widths = width, width, width, 8
        seconds = Workload(widths, rows).step_seconds(device)
        return seconds, seconds / rows / sum(a * b for a, b in itertools.pairwise(widths))

    usual, cells = measure(USUAL_WIDTH, BATCHES[batch]), {}
    for width in WIDTHS:
        is_usual = (width, batch) == (USUAL_WIDTH, BATCHES[batch])
        seconds, each = usual if is_usual else measure(width, batch)
        cost = each / usual[1]
        cells[f"Width {width}"] = (
            f"{1e6 * seconds:.1f} ({cost:.2f}x{', MISSED' * (cost > MOST_COST)})"
        )
    return cells


def _product(device: str) -> dict[str, str]:
    """Through a plan, since the public calls would also carry both matrices to the device."""
    import torch

    arrays = np.random.default_rng(0).standard_normal((2, SIDE, SIDE), np.float32)
    expected = arrays[0, ::64].astype(np.float64) @ arrays[1]
    backend = choose(device, 0.0)
    left, right = variable("left", (SIDE, SIDE)), variable("right", (SIDE, SIDE))
    plan = compile_inference([left @ right], backend.target)
    session = Session(plan, backend)
    session.write({"left": arrays[0], "right": arrays[1]})

    def ours() -> int:
        session.run("predict", REPEATS)
        return REPEATS

    ours()
    (found,) = session.read(output_port(0)).values()
    timing.check("kpcore", found.reshape(SIDE, SIDE)[::64], expected)
    theirs = {}
    if torch.cuda.is_available():
        torch.set_float32_matmul_precision("highest")
        a, b = torch.from_numpy(arrays).cuda()
        out = a @ b

        def cublas() -> int:
            for _ in range(REPEATS):
                torch.matmul(a, b, out=out)
            torch.cuda.synchronize()
            return REPEATS

        timing.check("cuBLAS", out[::64].cpu().numpy(), expected)
        theirs["cuBLAS"] = timing.step_seconds(cublas)
    return timing.compared(timing.step_seconds(ours), theirs, SHARE_OF_CUBLAS)
