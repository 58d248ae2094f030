"""The parts of game.py. Each writes its data, plays its script and gives a title and a table."""

from __future__ import annotations

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

import kpcore.onnx
from benchmarks.game_self_play import self_play
from benchmarks.game_tables import Row, Table, timed, verdict
from benchmarks.godot_runs import Play
from kpcore import nn

NODES = ("logistic_regression", "network", "brain", "vision", "shader", "summator", "model_ml")
START_UP_RUNS = 7
NETWORK_ROWS = 1 << 14


def start(_project: Path, _options: Namespace, play: Play) -> Table:
    rows = []
    for node in NODES:
        later, at_once = (
            [play("start", node=node, pause=pause) for _ in range(START_UP_RUNS)]
            for pause in (0.5, 0)
        )
        made = [run["start_up"] for run in later]
        rows += [
            timed("G5", f"Loading the extension and making a {node} node", made, 10),
            timed("", "Its first call, half a second later", [run["first_call"] for run in later]),
            timed("", "Its first call, in the same frame", [run["first_call"] for run in at_once]),
        ]
    return "Start-up", rows


def logistic(project: Path, options: Namespace, play: Play) -> Table:
    random = np.random.default_rng(0)
    data = random.standard_normal((options.rows, options.features), np.float32)
    data.tofile(project / "rows.bin")
    labels = data.sum(axis=1) > random.logistic(size=options.rows)
    labels.astype(np.int32).tofile(project / "labels.bin")
    found = play("logistic")
    title = f"Logistic regression, {options.rows:,} rows of {options.features}. {found['device']}"
    return title, [
        *training_rows(found, options.budgets),
        timed("", "Main thread a frame while Python starts", max(found["main_thread_at_start"])),
        timed("", "The first train() call", found["first_train_call"]),
        timed("", "From that call to the first weights", found["first_weights"]),
        timed("", "A later train() call, packed rows", found["train_call"]),
        timed("", "A train() call, 100,000 nested rows", found["nested_train_call"]),
        timed("", "predict(), one row, once a frame", found["predict_one"]),
        timed("", "The same, during training", found["predict_training"]),
        timed("", "predict(), 1,000 rows, once a frame", found["predict_many"]),
    ]


def network(project: Path, options: Namespace, play: Play) -> Table:
    model = nn.mlp([64, 64, 64, 8], "tanh")
    model.save(project / "network.kpmodel")
    rows = np.random.default_rng(0).standard_normal((NETWORK_ROWS, 64), np.float32)
    rows.tofile(project / "network_rows.bin")
    np.sin(rows[:, :8]).tofile(project / "network_targets.bin")
    weights = model.get_weights()
    wanted: Any = rows[:1000].astype(np.float64)
    for index in range(3):
        weight, bias = (weights[f"linear_{index + 1}.{part}"] for part in ("weight", "bias"))
        weight.T.tofile(project / f"weight{index}.bin")
        bias.tofile(project / f"bias{index}.bin")
        wanted = (np.tanh(wanted) if index else wanted) @ weight + bias
    found = play("network")
    for answer, count in zip(found["answers"], (1, 1, 1000, 1000), strict=True):
        np.testing.assert_allclose(answer, wanted[:count].ravel(), atol=1e-4)
    title = (
        'A 64-64-64-8 network. It predicts on "auto", and trains in batches of '
        f"{options.batch}. {found['device']}"
    )
    return title, [
        *_against_script("G2", "one row", found["one"], found["one_script"], 10),
        *_against_script("", "one row a frame", found["one_a_frame"], found["one_a_frame_script"]),
        *_against_script("G3", "1,000 rows", found["many"], found["many_script"], 300),
        *training_rows(found, options.budgets),
        timed("", "The first epoch, compiling included, 100 ms a frame", found["first_weights"]),
        timed("", "A train() call, packed rows", found["train_call"]),
    ]


def loading(project: Path, _options: Namespace, play: Play) -> Table:
    # About as many weights and nodes as ResNet-18.
    model = nn.mlp([640] * 29)
    model.save(project / "large.kpmodel")
    kpcore.onnx.export(model, project / "large.onnx")
    rows = []
    for kind, found in play("loading").items():
        rows += [timed("", f"load_model_async(), .{kind}, until it is ready", found["took"])]
        rows += main_thread_rows(found["main_thread"])
    weights = sum(array.size for array in model.get_weights().values())
    return f"Loading a model of {weights:,} weights while the game runs", rows


def agents(_project: Path, _options: Namespace, play: Play) -> Table:
    found, rows = play("agents"), []
    for run, most in (("threaded", 1.0), ("delayed", 0.0), ("blocking", 0.0)):
        whole, made = np.array(found[run]["whole"]), found[run]["acts"] / 1000
        # One may be under way at either end.
        if abs(made - len(whole)) > 1:
            sys.exit(f"{len(whole)} {run} decisions were timed, but {made:g} were made.")
        beyond = whole - np.median(found[run]["callbacks"])
        rows += [
            timed("", f"A decision, {run}: main thread, callbacks included", whole),
            timed("", "The same, beyond the game's callbacks", beyond, most),
            timed("", "The same, 99th percentile", np.percentile(beyond, 99)),
        ]
    title = (
        f"1,000 agents with 16 observations and 3 actions, through {found['updates']} updates. "
        f"They train on {found['device']}"
    )
    return title, rows + main_thread_rows(found["main_thread"])


def training(_project: Path, options: Namespace, play: Play) -> Table:
    rows: list[Row] = []
    devices = set()
    for scene in ("bodies", "points"):
        alone = play("training", scene=scene, device="", fixed_fps=True)["rate"]
        rows.append(("", f"Decisions a second, {scene} with no brain", f"{alone:,.0f}", ""))
        for device, is_fixed in (("auto", True), ("auto", False), (options.device, True)):
            found = play("training", scene=scene, device=device, fixed_fps=is_fixed)
            if found["scores"][-1] <= found["scores"][0]:
                sys.exit(f"The brain did not learn. Its scores were {found['scores']}.")
            how = f'"{device}"' + (", --fixed-fps" if is_fixed else "")
            share, learned, filled = found["rate"] / alone, found["updates"], found["rollouts"]
            devices.add(f'"{device}" trains on {found["device"]}')
            rows += [
                ("R3", f"Training, as a share of that: {how}", f"{share:.2f}", _met(share, 0.5)),
                ("", "The whole run, with start-up and evaluations", f"{found['whole']:.1f} s", ""),
                ("R2", "Rollouts learned from", f"{learned} of {filled}", _met(learned, filled)),
            ]
    title = f"KomputeTrainingRun: 256 agents with 16 observations, {options.steps:,} steps."
    return " ".join([title, *sorted(devices)]), rows


def memory(_project: Path, options: Namespace, play: Play) -> Table:
    if sys.platform != "linux":
        return "Memory is measured only on Linux.", []
    nodes, predictions, rounds = 100, 100, 10
    found = play("memory", nodes=nodes, predictions=predictions, rounds=rounds)
    warm, *levels = found["levels"]

    def growth(measure: str, change: float) -> Row:
        return "G6", measure, f"{change:+.1f} MB", verdict("5", abs(change) <= 5)

    def after(count: int) -> Row:
        done = f"{count * nodes * predictions:,} predictions and {count * nodes:,} nodes"
        return growth(f"After {done}", levels[count - 1] - warm)

    # What the driver took to compile shaders is given back late, and could hide a leak.
    rise = np.max(found["levels"] - np.minimum.accumulate(found["levels"]))
    rows = [*map(after, sorted({rounds, len(levels)})), growth("The largest rise on the way", rise)]
    return f"Resident memory on {options.device}, from {warm:.1f} MB after {nodes} nodes", rows


def _met(value: float, least: float) -> str:
    return verdict(f"{least:g}", value >= least)


def _against_script(name: str, rows: str, own: Any, script: Any, least: float = 0.0) -> list[Row]:
    gain = np.median(script) / np.median(own)
    outcome = verdict(f"{least:g}x", gain >= least) if least else ""
    return [
        timed("", f"predict(), {rows}", own),
        timed("", f"Typed GDScript, {rows}", script),
        (name, f"Gain, {rows}", f"{gain:.1f}x", outcome),
    ]


def training_rows(readings: Any, budgets: list[float]) -> list[Row]:
    rows = main_thread_rows(np.concatenate([run["main_thread"] for run in readings["budgets"]]))
    for budget, run in zip(budgets, readings["budgets"], strict=True):
        measure = f"Device time a frame with a budget of {budget:g} ms"
        slow = np.percentile(run["device"], 99)
        rows.append(timed("G4", f"{measure}, 99th percentile", slow, 1.25 * budget, 0.75 * budget))
        rows.append(timed("", f"{measure}, median", run["device"]))
    return rows


def main_thread_rows(times: Any) -> list[Row]:
    return [
        timed("G1", "Main thread a frame, 99th percentile", np.percentile(times, 99), 0.3),
        timed("G1", "Main thread a frame, worst", np.max(times), 2.0),
    ]


PARTS = {
    part.__name__: part
    for part in (start, logistic, network, loading, agents, training, self_play, memory)
}
