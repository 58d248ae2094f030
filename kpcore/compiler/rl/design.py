"""`Design`: a policy's network and its statistics, as ordinary operators.

Observations are standardised and encoded into features. With memory, a GRU follows those, and its
state joins them. The actor and the critic are each a tower of tanh layers on the features.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from kpcore.compiler.rl.encoders import Body, Convolutions, Tensors
from kpcore.compiler.rl.heads import Choice, Head, Range
from kpcore.compiler.rl.observations import Observation, Pixels, one_hot, separated
from kpcore.graph import recurrence
from kpcore.graph.functions import clipped, columns, joined
from kpcore.graph.value import Shape, Value, apply

MOST_DEVIATIONS = 5.0
MOST_PIXEL_DEVIATIONS = 30.0
"""What matters in an image is often rare, and so far from the mean."""
FORBIDDEN_LOGIT = -1e30


@dataclass(frozen=True)
class Design:
    observations: tuple[Observation, ...]
    heads: tuple[Head, ...]
    hidden: tuple[int, ...]
    memory: int = 0
    body: Body | None = None

    @cached_property
    def inputs(self) -> int:
        """The columns of a row of observations."""
        return sum(part.size for part in self.observations)

    @cached_property
    def images(self) -> tuple[Pixels, ...]:
        return tuple(part for part in self.observations if isinstance(part, Pixels))

    @cached_property
    def vector(self) -> int:
        """The width of the numbers and the one-hot categories."""
        return sum(part.features for part in self.observations if not isinstance(part, Pixels))

    @cached_property
    def encoders(self) -> dict[Pixels, Convolutions | Body]:
        """A body takes the first image that has the shape of its input."""
        shape = self.body.input_shape if self.body else ()
        taken = next((image for image in self.images if image.shape == shape), None)
        return {i: self.body if self.body and i is taken else Convolutions(i) for i in self.images}

    @property
    def vector_body(self) -> Body | None:
        """A body that takes no image takes the vector."""
        return None if self.body in self.encoders.values() else self.body

    @cached_property
    def width(self) -> int:
        """The columns of a row of actions."""
        return sum(head.width for head in self.heads)

    @cached_property
    def choices(self) -> int:
        """The columns of a mask, and of a row of probabilities."""
        return sum(head.choices for head in self.heads)

    @cached_property
    def uniforms(self) -> int:
        """The random numbers that one decision takes."""
        return sum(head.uniforms for head in self.heads)

    @property
    def stored_width(self) -> int:
        """The columns of an observation that is kept: those of no image, then each image's."""
        return self.inputs + sum(image.stored_size - image.size for image in self.images)

    @property
    def record(self) -> dict[str, int]:
        """The parts of what a rollout keeps of a decision."""
        widths = (self.stored_width, self.memory, self.choices, self.width, 1)
        return dict(
            zip(("stored", "memory", "forbidden", "draws", "log_prob"), widths, strict=True)
        )

    @property
    def record_width(self) -> int:
        return sum(self.record.values())

    @property
    def row_inputs(self) -> dict[str, int]:
        """The width of each input that `decide` takes for an agent."""
        widths = {"x": self.inputs, "forbidden": self.choices, "memory": self.memory}
        return {name: width for name, width in widths.items() if width}

    @property
    def parameters(self) -> dict[str, Shape]:
        outputs, shapes = sum(head.outputs for head in self.heads), dict[str, Shape]()
        width = self.vector_body.features if self.vector_body else self.vector
        width += sum(encoder.features for encoder in self.encoders.values())
        for tower, last in (("actor", outputs), ("critic", 1)):
            widths = (width + self.memory, *self.hidden, last)
            for layer, pair in enumerate(itertools.pairwise(widths), 1):
                shapes |= {f"{tower}_{layer}.weight": pair, f"{tower}_{layer}.bias": pair[1:]}
        if any(isinstance(head, Range) for head in self.heads):
            shapes["spread"] = (1, outputs)
        for encoder in filter(None, (self.vector_body, *self.encoders.values())):
            shapes |= encoder.parameters
        gates = 3 * self.memory
        for name, rows in (("memory_input", width), ("memory", self.memory)) if gates else ():
            shapes |= {f"{name}.weight": (rows, gates), f"{name}.bias": (gates,)}
        return shapes

    @property
    def statistics(self) -> dict[str, Shape]:
        widths = {"input": self.vector, "return": 1} | {i.name: i.shape[0] for i in self.images}
        return {
            f"{subject}.{name}": (1, 1 if name == "count" else width)
            for subject, width in widths.items()
            for name in ("count", "mean", "variance", "scale")
            if width
        }

    @property
    def tensors(self) -> dict[str, Shape]:
        return self.parameters | self.statistics

    def normalized(self, tensors: Tensors, plain: Value) -> Value:
        """The vector, from the columns of an observation that are no image's."""
        vector = one_hot(self.observations, plain)
        standard = (vector - tensors["input.mean"]) * tensors["input.scale"]
        return clipped(standard, -MOST_DEVIATIONS, MOST_DEVIATIONS)

    def stored(self, x: Value) -> Value:
        plain, planes = separated(self.observations, x)
        packed = [image.packed(own) for image, own in zip(self.images, planes, strict=True)]
        return joined([plain, *packed] if plain else packed)

    def stored_parts(self, stored: Value) -> tuple[Value | None, list[Value]]:
        """The columns that are no image's, if there are any, and each image's."""
        start = self.inputs - sum(image.size for image in self.images)
        plain, packed = columns(stored, 0, start) if start else None, []
        for image in self.images:
            packed.append(columns(stored, start, image.stored_size))
            start += image.stored_size
        return plain, packed

    def restored(self, tensors: Tensors, packed: Sequence[Value]) -> list[Value]:
        """The standardised planes of each image. Standardising its ends takes care of the rest."""
        return [
            image.unpacked(own, *(_standard(tensors, image, end) for end in image.summary(own)[1:]))
            for image, own in zip(self.images, packed, strict=True)
        ]

    def features(self, tensors: Tensors, vector: Value | None, planes: Sequence[Value]) -> Value:
        """From the standardised vector and images."""
        if vector and self.vector_body:
            vector = self.vector_body(tensors, vector)
        pairs = zip(self.encoders.values(), planes, strict=True)
        encoded = [encoder(tensors, own) for encoder, own in pairs]
        return joined([vector, *encoded] if vector else encoded)

    def remembered(self, tensors: Tensors, features: Value, before: Value) -> Value:
        """The memory after one step."""
        weights = tensors["memory.weight"], tensors["memory.bias"]
        return recurrence.gru_step(_dense(tensors, "memory_input", features), *weights, before)

    def replayed(
        self, tensors: Tensors, features: Value, keep: Value, start: Value | None
    ) -> Value:
        """The memory after each step of some sequences. `keep` is (sequences, steps).

        Where that is 0, the memory before a step is that row of `start`, or zeros.
        """
        gates = _dense(tensors, "memory_input", features).reshape(*keep.shape, -1)
        start = start and start.reshape(*keep.shape, -1)
        states = recurrence.gru(
            gates, tensors["memory.weight"], tensors["memory.bias"], keep, start
        )
        return states.reshape(-1, self.memory)

    def tower(self, name: str, tensors: Tensors, x: Value) -> Value:
        """The "actor" or the "critic", of the features and the memory."""
        for layer in range(1, len(self.hidden) + 2):
            x = _dense(tensors, f"{name}_{layer}", x)
            x = apply("tanh", x) if layer <= len(self.hidden) else x
        return x

    def decide(
        self, tensors: Tensors, given: Mapping[str, Value], temperature: Value | None = None
    ) -> dict[str, Value]:
        """The outputs by port, from `row_inputs`. Without a temperature, the likeliest actions.

        With one, `given` has random numbers too, as "uniform". It may lack "forbidden", or have
        zeros in its place as "no_mask", which only go into the records.
        """
        plain, planes = separated(self.observations, given["x"])
        planes = [_standard(tensors, *pair) for pair in zip(self.images, planes, strict=True)]
        x, found = self.features(tensors, plain and self.normalized(tensors, plain), planes), {}
        if self.memory:
            found["next_memory"] = self.remembered(tensors, x, given["memory"])
            x = joined([x, found["next_memory"]])
        outputs, forbidden = self.tower("actor", tensors, x), given.get("forbidden")
        draws, actions, shares, log_probs, first = [], [], [], [], 0
        for head, own, spread in self._heads(tensors, outputs, forbidden):
            if temperature is None:
                draws.append(head.likeliest(own))
            else:
                uniform = columns(given["uniform"], first, head.uniforms)
                draws.append(head.sample(own, spread, uniform, temperature))
            first += head.uniforms
            actions.append(head.action(draws[-1]))
            log_probs.append(head.log_prob_and_entropy(own, spread, draws[-1])[0])
            shares += [head.probabilities(own)] if isinstance(head, Choice) else []
        found |= {"actions": joined(actions)} | (
            {"probabilities": joined(shares)} if shares else {}
        )
        log_prob = functools.reduce(operator.add, log_probs)
        kept = [given[name] for name in ("memory", "forbidden", "no_mask") if name in given]
        return found | {"records": joined([self.stored(given["x"]), *kept, *draws, log_prob])}

    def log_prob_and_entropy(
        self, tensors: Tensors, outputs: Value, draws: Value, forbidden: Value | None = None
    ) -> tuple[Value, Value]:
        """The log-probability of each row of draws, and the entropy."""
        heads = self._heads(tensors, outputs, forbidden)
        pairs = zip(heads, self._parts(draws, "width"), strict=True)
        found = [
            head.log_prob_and_entropy(own, spread, draw) for (head, own, spread), (_, draw) in pairs
        ]
        log_prob, entropy = (
            functools.reduce(operator.add, each) for each in zip(*found, strict=True)
        )
        return log_prob, entropy

    def draws(self, actions: Value) -> Value:
        return joined([head.draw(part) for head, part in self._parts(actions, "width")])

    def _heads(
        self, tensors: Tensors, outputs: Value, forbidden: Value | None
    ) -> Iterator[tuple[Head, Value, Value]]:
        """Each head, its outputs, and the spread that a Range has."""
        spreads, first = self._parts(tensors.get("spread", outputs), "outputs"), 0
        for (head, own), (_, spread) in zip(self._parts(outputs, "outputs"), spreads, strict=True):
            if forbidden and head.choices:
                own = own + FORBIDDEN_LOGIT * columns(forbidden, first, head.choices)
            first += head.choices
            yield head, own, spread

    def _parts(self, x: Value, measure: str) -> Iterator[tuple[Head, Value]]:
        start = 0
        for head in self.heads:
            yield head, columns(x, start, count := getattr(head, measure))
            start += count


def parameter_count(design: Design) -> int:
    return sum(map(math.prod, design.parameters.values()))


def _dense(tensors: Tensors, layer: str, x: Value) -> Value:
    return x @ tensors[f"{layer}.weight"] + tensors[f"{layer}.bias"]


def _standard(tensors: Tensors, image: Pixels, x: Value) -> Value:
    """`x` has the image's channels on its second axis."""
    shape = (1, image.shape[0], 1)[: len(x.shape)]
    mean, scale = (tensors[f"{image.name}.{name}"].reshape(*shape) for name in ("mean", "scale"))
    return clipped((x - mean) * scale, -MOST_PIXEL_DEVIATIONS, MOST_PIXEL_DEVIATIONS)
