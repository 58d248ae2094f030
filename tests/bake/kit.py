"""Feeds baked plans from their facts alone, as the player does."""

import struct

import numpy as np


def record(fields, size, **values):
    data = bytearray(size)
    for name, value in values.items():
        offset, kind = fields[name]
        struct.pack_into("<f" if kind == "f" else "<I", data, offset, value)
    return np.frombuffer(data, np.uint8)


def flat(tensors, layout):
    return np.concatenate([tensors[name].ravel() for name, _ in layout])


def predicted(replay, weights, rows):
    name = f"predict {len(rows)}"
    facts, executor = replay.plans[name].facts, replay.load(name)
    for variable, data in {**weights, "x": rows}.items():
        executor.write(facts["buffer"], data, facts["variables"][variable])
    executor.run("predict")
    count = len(rows) * np.prod(replay.facts["output_shape"])
    return executor.read(facts["buffer"], np.float32, count, facts["outputs"]["y"])


def trained(replay, weights, rows, targets, epochs):
    """The weights and the losses after Adam at a rate of 0.01, in batches of four."""
    name = "train mse adam 0"
    facts, executor = replay.facts | replay.plans[name].facts, replay.load(name)
    settings = {"rate": 0.01, "penalty": 0, "rows": len(rows), "last_epoch": epochs}
    settings = facts["optimizers"]["adam"]["fixed"] | settings
    vector, place = flat(weights, facts["trainable"]), facts["vectors"]["weights"]
    executor.write("control", record(facts["control"], facts["control_bytes"], **settings))
    executor.write(facts["buffer"], vector, place)
    executor.write(facts["records"], np.hstack([rows, targets]))
    executor.run("step", epochs * len(rows) // 4)
    found = executor.read(facts["buffer"], np.float32, vector.size, place)
    return found, losses(executor, facts, epochs)


def losses(executor, facts, epochs):
    pitch = facts["history_pitch"] // 4
    history = executor.read("control", np.float32, epochs * pitch, facts["control"]["history"][0])
    return history[::pitch]
