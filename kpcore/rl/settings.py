"""How a learner learns."""

from __future__ import annotations

from dataclasses import dataclass

from kpcore import inputs
from kpcore.compiler.format import Plan
from kpcore.compiler.rl.design import Design
from kpcore.compiler.rl.imitating import compile_imitating
from kpcore.compiler.rl.reinforcing import compile_reinforcing
from kpcore.compiler.rl.sequences import STEPS
from kpcore.compiler.rl.updates import SHORTEST_STRETCH, TUNING, Sizes
from kpcore.compiler.sizes import divide_up, round_up
from kpcore.compiler.target import Target
from kpcore.errors import InputError
from kpcore.nn.checks import as_whole
from kpcore.nn.optimizers import Adam, control_settings

MOST_ROWS = 1 << 22
"""Records are numbered in float32."""
MOST_IMAGE_FLOATS = 12 << 20
"""Bounds a rollout or the examples if they hold images, so that any device has room for them."""
IMAGE_BATCHES = 11
MAX_GRADIENT_NORM = 0.5


@dataclass
class Settings:
    """docs/rl.md explains each."""

    rollout: int = 2048
    batch_size: int = 256
    epochs: int = 10
    learning_rate: float = 1e-3
    discount: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    entropy: float = 0.0
    examples: int = 8192
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in (("rollout", SHORTEST_STRETCH), ("batch_size", 1), ("examples", 1)):
            setattr(self, name, count := inputs.as_count(name, getattr(self, name)))
            if not least <= count <= MOST_ROWS:
                raise InputError(f"{name} is {count}; use a number from {least} to {MOST_ROWS}.")
        for name in TUNING:
            if inputs.as_amount(name, getattr(self, name), zero_allowed=name != "clip") > 1:
                raise InputError(f"{name} is {getattr(self, name)!r}; use a number from 0 to 1.")
        self.epochs, self.seed = inputs.as_count("epochs", self.epochs), as_whole("seed", self.seed)
        self.learning_rate = inputs.as_amount("learning_rate", self.learning_rate)

    def sizes(self, design: Design, imitates: bool) -> Sizes:
        rows = self.examples if imitates else self.rollout
        batch = min(self.batch_size, rows)
        if design.images:
            most = max(MOST_IMAGE_FLOATS // design.record_width, SHORTEST_STRETCH)
            # A batch is unpacked, and needs room for its results and their gradients too.
            rows, batch = min(rows, most), min(batch, divide_up(most, IMAGE_BATCHES))
        # A batch of a few left-over records would take a full step in a poor direction.
        rows = rows if imitates else round_up(rows, batch)
        return Sizes(rows, batch, STEPS if design.memory else 1)

    def compile(self, design: Design, imitates: bool, target: Target) -> Plan:
        """The plan starts with these settings. Its run never ends, so Adam's state carries on."""
        compile_plan = compile_imitating if imitates else compile_reinforcing
        plan = compile_plan(design, self.sizes(design, imitates), target)
        values = {name: getattr(self, name) for name in (*TUNING, "seed")}
        values |= control_settings(Adam(self.learning_rate, epsilon=1e-5))
        return plan.with_values(values | {"last_epoch": 2**32 - 1, "clip_norm": MAX_GRADIENT_NORM})
