"""The plan for behaviour cloning.

The host writes "examples", oldest first, each a stored observation and an action, and their number
to "count". With memory it writes "gaps" too: how much later the same episode's next example comes,
or 0 for none.
"""

from __future__ import annotations

import numpy as np

from kpcore.compiler.format import Plan
from kpcore.compiler.network.arena import Arena
from kpcore.compiler.ports import Role
from kpcore.compiler.rl import scaling
from kpcore.compiler.rl.design import Design
from kpcore.compiler.rl.encoders import Tensors
from kpcore.compiler.rl.updates import Lesson, Programs, Sizes, Update
from kpcore.compiler.target import Target
from kpcore.graph.functions import split
from kpcore.graph.value import Value, apply


def compile_imitating(design: Design, sizes: Sizes, target: Target) -> Plan:
    return _Imitating(design, sizes).compile(target)


class _Imitating(Update):
    def __init__(self, design: Design, sizes: Sizes) -> None:
        table = "examples", (sizes.rows, design.stored_width + design.width)
        super().__init__(design, sizes, table, {"draws": design.width, "live": 1})

    def programs(self, arena: Arena, old: Tensors) -> Programs:
        design, sizes, places = self.design, self.sizes, np.arange(self.sizes.rows)
        count = arena.port("count", Role.SETTING, (1,))
        gaps = arena.port("gaps", Role.INPUT, (sizes.rows,))
        live = apply("greater", count, places[:, None])
        example = split(old["examples"], {"stored": design.stored_width, "action": design.width})
        new = scaling.follow_observations(design, old, example["stored"], live, sizes.input_memory)
        # The same examples come again in every update, and are no more for that.
        new |= {n: apply("maximum", old[n], count) for n in new if n.endswith(".count")}
        links = apply("mask", gaps + places, gaps * live.reshape(-1))
        own = {"draws": design.draws(example["action"]), "live": live}
        return {"prepare": self.prepared(new, example["stored"], links, own)}

    def loss(self, tensors: Tensors, lesson: Lesson) -> Value:
        outputs = self.design.tower("actor", tensors, self.features(tensors, lesson))
        log_prob, _ = self.design.log_prob_and_entropy(tensors, outputs, lesson["draws"])
        return apply("mask", -log_prob, lesson["live"])

    def score(self, tensors: Tensors, lesson: Lesson) -> Value:
        return self.loss(tensors, lesson).sum() / lesson["live"].sum()
