"""With no Python, ten times the data costs at most ten times the statements and the memory."""

import json

import numpy as np
import pytest
from faults.fuzzing import signed
from godot.probing import probe_each_statement
from godot.renderer import SMALL_WINDOW, with_fixtures

from kpcore import nn
from kpcore.modelfile import DATA_FORMAT

# Godot rounds the room of an array up, by as much as two times.
SLACK = {"statements": 1.1, "bytes": 2}


def assert_linear(project, jobs, **options):
    for folder in ("files", "values", "executors", "host/network", "host/logistic"):
        for script in (project.addon / folder).rglob("*.gd"):
            # That script has `match` statements, which cannot be probed.
            if script.name != "spirv_interface.gd":
                probe_each_statement(script)
    probe_each_statement(project.addon / "nodes" / "dataset.gd")
    with_fixtures(project).case("growth", "costs", ",".join(jobs), **options)
    costs = json.loads((project.folder / "costs.json").read_text())
    for job in jobs:
        usual, tenfold = costs[job]
        assert tenfold["statements"] > 3 * usual["statements"], (job, usual, tenfold)
        for measure, slack in SLACK.items():
            assert 0 < tenfold[measure] <= 10 * slack * usual[measure], (job, usual, tenfold)


def test_files_data_sets_and_plain_gdscript(project):
    for size in (1, 10):
        nn.mlp([4] * (10 * size + 1)).save(project.folder / f"deep{size}.kpmodel")
        nn.mlp([4, 500 * size, 4]).save(project.folder / f"wide{size}.kpmodel")
    assert_linear(project, ["collecting", "deep", "wide", "predicting"])


@pytest.mark.usefixtures("xvfb")
def test_training_on_the_renderer(project):
    assert_linear(project, ["training"], engine=SMALL_WINDOW, window=True)


def test_names_are_not_sought_one_by_one(project):
    """Godot's own searches count as one statement. Here they would take hours, like a hang."""
    count = 200_000
    about = {"labels": list(map(str, range(count))), "capacity": 2 * count, "ring": False}
    column = np.arange(count, dtype=np.float32)[:, None]
    content = signed(DATA_FORMAT, {"dataset": about}, {"rows": column, "targets": column})
    (project.folder / "labels.kpdata").write_bytes(content)
    with_fixtures(project).case("growth", "many_labels")


def test_more_rows_than_an_image_has(project):
    project.case("growth", "more_rows_than_an_image_has")
