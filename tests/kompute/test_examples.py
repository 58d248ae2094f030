"""The example and the benchmark run."""

import runpy

import numpy as np
from support import ROOT

from benchmarks import sequences


def test_closest_pairs_agrees_with_numpy(capsys):
    example = runpy.run_path(str(ROOT / "examples/closest_pairs.py"), run_name="__main__")
    assert "Query 4 is" in capsys.readouterr().out
    random = np.random.default_rng(1)
    queries, targets = random.random((131, 3), np.float32), random.random((77, 3), np.float32)
    pairs = example["closest_pairs"](queries, targets)
    gaps = np.linalg.norm(queries[:, None] - targets, axis=2)
    np.testing.assert_array_equal(pairs["index"], gaps.argmin(axis=1))
    np.testing.assert_array_equal(pairs["closest"][:, :3], targets[pairs["index"]])
    np.testing.assert_allclose(pairs["closest"][:, 3], gaps.min(axis=1), rtol=1e-5)


def test_the_benchmark_checks_its_results_and_reports(capsys):
    sequences.main(["--replays", "3", "--uploads", "1", "--mebibytes", "1"])
    assert "upload of 1 MiB" in capsys.readouterr().out
