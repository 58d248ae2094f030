"""A plan needs nothing from the host but its inputs."""

import json
from dataclasses import asdict

import logistic_reference as reference
import numpy as np
import pytest

from kpcore.compiler.logistic.layout import SETTINGS, Status
from kpcore.compiler.logistic.training import compile_training
from kpcore.compiler.target import MOST_GROUPS, Target
from kpcore.runtime.backends import choose
from kpcore.runtime.session import Session


def replay(plan, device, x, y, settings, steps):
    """Do what a host does: write the ports, run the programs, read the model."""
    session = Session(plan, choose(device, 0))
    # What lies beyond the live rows must not matter.
    session.write({"x": np.full(plan.ports["x"].shape, np.nan)})
    session.write({"targets": np.full(plan.ports["targets"].shape, 9)})
    session.write(dict(zip(SETTINGS.names, settings, strict=True)) | {"x": x, "targets": y})
    session.run("prepare")
    session.run("step", steps)
    weights, bias = session.read("tensor/weights", "tensor/bias").values()
    state = session.read("status", "passes", "loss")
    model = np.column_stack([weights, bias])
    return {name: value.item() for name, value in state.items()}, model


@pytest.mark.parametrize(
    ("most_features", "room"),
    [(4, 1 << 20), (4, 16 << 10), (40, 16 << 10)],
    ids=["fused", "split", "tiled"],
)
def test_one_plan_serves_fewer_rows_features_and_classes(device, most_features, room):
    plan = compile_training(2000, most_features, 6, Target(buffer_bytes=room), solver="gd")
    x, y = reference.blobs(900, 3, 4)
    state, model = replay(plan, device, x, y, (900, 4, 5, 0.1, 0, 0), steps=9)
    expected, losses = reference.descend(x, y, 0.1, 5)
    assert (state["status"], state["passes"]) == (Status.EXHAUSTED, 6)
    assert state["loss"] == pytest.approx(losses[-1], rel=1e-5)
    np.testing.assert_allclose(model[:4, [0, 1, 2, -1]], expected, atol=1e-6)
    assert not model[4:].any()


def test_the_plan_standardises_and_stops_by_itself(device):
    plan = compile_training(1000, 4, 3, Target(), solver="auto")
    x, y = reference.blobs(700, 3, 3)
    state, model = replay(plan, device, 1000 * x + 5000, y, (700, 3, 100, 0, 0.01, 0), steps=101)
    assert state["status"] == Status.CONVERGED
    assert state["passes"] < 40
    weights = model[:, [0, 1, 2, -1]] * [*(1000 * x.std(axis=0)), 1]
    _, gradient = reference.objective((x - x.mean(axis=0)) / x.std(axis=0), y, weights, l2=0.01)
    assert np.abs(gradient).max() < 1e-4


def test_the_plan_rolls_back_from_overflow_by_itself(device):
    plan = compile_training(300, 4, 3, Target(), solver="gd")
    x, y = reference.blobs()
    state, model = replay(plan, device, x * 1e15, y, (300, 3, 50, 1e30, 0, 0), steps=20)
    assert (state["status"], state["passes"]) == (Status.DIVERGED, 2)
    assert not model.any()


@pytest.mark.parametrize("solver", ["auto", "gd"])
@pytest.mark.parametrize(
    "shape", [(10**8, 2, 2), (10**7, 64, 10), (500, 10**6, 2), (10**5, 8, 2000)]
)
def test_plans_are_plain_data_within_vulkans_guaranteed_limits(solver, shape):
    plan = compile_training(*shape, Target(), solver=solver)
    assert sum(place.rows for place in plan.ports["x"].places) == shape[0]
    assert max(plan.buffers.values()) <= 128 << 20
    for dispatch in plan.programs["prepare"] + plan.programs["step"]:
        assert json.loads(json.dumps(asdict(dispatch)))["kernel"] == dispatch.kernel
        assert 1 <= min(dispatch.groups) <= max(dispatch.groups) <= MOST_GROUPS
        assert len(dispatch.buffers) <= 4
        assert len(dispatch.push) in (0, 4)
        assert not dispatch.uses_subgroups
