"""KomputeBrain from baked plans. The cases themselves are in cases/."""

import json

import numpy as np
import pytest
from godot import onnx_files
from godot.renderer import ON_SCREEN, without_python

import kpcore
from kpcore.compiler.rl.updates import Sizes
from kpcore.rl.rollout import Rollouts


@pytest.mark.usefixtures("xvfb")
def test_it_plays_imitates_and_reinforces_without_python(project, full):
    onnx_files.save_policy(project.folder / "policy.onnx")
    project.case("baked_brain", "baking")
    if full:
        onnx_files.save_all(project.folder)
        project.case("brain", "on", "renderer", "that_", **ON_SCREEN)
        project.case("brain_defaults", "on", "renderer", "by_default_", **ON_SCREEN)
    without_python(project)
    chosen = "learns_" if full else "learns_all"
    project.case("brain", "learning", "renderer", chosen, **ON_SCREEN)
    policy = kpcore.load(next(project.folder.parent.rglob("doors.kpmodel")))
    assert policy.observations == {"cue": 1, "place": 2}
    assert [policy.predict([cue, 0.5, 0])[2] for cue in (0, 100, 200)] == [0, 1, 2]
    project.case("baked_brain", "playing_in_script")


def test_its_rollouts_are_kpcores(project):
    sizes, random, calls = Sizes(rows=32, batch=8), np.random.default_rng(0), []
    rollouts = Rollouts(sizes, record_width=1)
    kinds = random.choice(["add", "add", "add", "reward", "last", "terminate", "cut", "leave"], 400)
    # In the end, new agents wait for the places of those that no longer decide.
    for turn, kind in enumerate([*kinds, *["add"] * 160]):
        agents = (random.permutation(6)[:4] + 6 * (turn > 405)).tolist()
        values = random.random(4, np.float32)
        if kind in ("add", "last"):
            rollouts.add(agents, values[:, None], last=kind == "last")
        elif kind == "reward":
            rollouts.reward(agents, values)
        else:
            getattr(rollouts, kind)(agents := agents[:2])
        full = {name: data.ravel().tolist() for name, data in (rollouts.full or {}).items()}
        rollouts.full = None
        calls.append({"kind": kind, "agents": agents, "values": values.tolist(), "full": full})
    assert sum(bool(call["full"]) for call in calls) > 5
    assert min(rollouts.latest) >= 6
    (project.folder / "calls.json").write_text(json.dumps({"calls": calls}))
    project.case("baked_brain", "rollouts")
