"""Feeds baked plans through their ports alone, as the addon does."""

import numpy as np


def as_ports(tensors, plan):
    return {
        f"tensor/{name}": data for name, data in tensors.items() if f"tensor/{name}" in plan.ports
    }


def predicted(replay, weights, rows, variant=""):
    session = replay.load(f"predict {len(rows)} {variant}".strip())
    session.write(as_ports(weights, session.plan) | {"x": rows})
    session.run("predict")
    return session.read("y")["y"].ravel()


def trained(replay, weights, rows, targets, epochs, variant=""):
    """The weights and the losses after Adam at a rate of 0.01, in batches of four."""
    session = replay.load(f"train mse adam {variant}".strip())
    tensors = as_ports(weights, session.plan)
    session.write({"rate": 0.01, "rows": len(rows), "last_epoch": epochs})
    session.write(tensors | {"x": rows, "targets": targets, "sample_weights": np.ones(len(rows))})
    session.run("step", epochs * len(rows) // 4)
    return flat(session.read(*tensors)), losses(session, epochs)


def flat(tensors):
    return np.concatenate([tensors[name].ravel() for name in sorted(tensors)])


def losses(session, epochs):
    return session.read("history")["history"][:epochs, 0]
