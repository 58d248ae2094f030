"""Carries what a policy has learned over to one with more observations, actions or memory.

addons/kompute/host/brain/extension.gd does the same without Python.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from kpcore.compiler.rl.design import Design
from kpcore.compiler.rl.observations import Pixels
from kpcore.errors import InputError
from kpcore.rl.declarations import Action, Discrete, Observation
from kpcore.rl.spaces import Spaces
from kpcore.rl.state import State

Runs = Mapping[tuple[str, str], int]
"""The lengths of the runs along a tensor's axis, by a kind and a name."""


def require_extension(old: Spaces, new: Spaces) -> None:
    pairs = ((old.observations, new.observations), (old.actions, new.actions))
    if lost := [n for own, more in pairs for n in own if not _grows(own[n], more.get(n))]:
        raise InputError(
            f"The policy has {old}, and the new one would have {new}. Keep {lost} as they are: "
            "names and choices can be added, but not changed or removed."
        )


def carried_over(old_spaces: Spaces, old: State, new_spaces: Spaces, fresh: State) -> State:
    """`fresh` has the first weights of the larger policy. What is new has no effect at first."""
    known, design = old.tensors, fresh.design
    if any(design.encoders[image] != own for image, own in old.design.encoders.items()):
        raise InputError("The body would take a new image of its shape. List that after the old.")
    tensors = {name: known.get(name, data) for name, data in fresh.tensors.items()}
    vector, features, outputs = zip(
        _axes(old_spaces, old.design), _axes(new_spaces, design), strict=True
    )
    for name in known.keys() & {"input.mean", "input.variance", "input.scale"}:
        tensors[name] = np.zeros_like(fresh.tensors[name])
        for before, after, _ in _moves(*vector):
            tensors[name][:, after] = known[name][:, before]
    for name in known.keys() & {"actor_1.weight", "critic_1.weight", "memory_input.weight"}:
        tensors[name] = np.zeros((len(fresh.tensors[name]), known[name].shape[1]))
        for before, after, _ in _moves(*features):
            tensors[name][after] = known[name][before]
    last = f"actor_{len(design.hidden) + 1}"
    for name in known.keys() & {f"{last}.weight", f"{last}.bias", "spread"}:
        earlier = tensors[name]
        tensors[name] = fresh.tensors[name] * (name == "spread")
        for before, after, whole in _moves(*outputs):
            # A new choice scores the mean of the old ones, and so never outscores them all.
            tensors[name][..., whole] = earlier[..., before].mean(-1, keepdims=True)
            tensors[name][..., after] = earlier[..., before]
    return State.of(design, tensors)


def _grows(old: Observation | Action, new: Observation | Action | None) -> bool:
    if isinstance(old, Discrete) and isinstance(new, Discrete):
        return new.start == old.start and new.choices >= old.choices
    return old == new


def _axes(spaces: Spaces, design: Design) -> tuple[Runs, Runs, Runs]:
    """The runs of the vector, of the features with the memory, and of the actor's outputs."""
    parts = zip(spaces.observations, design.observations, strict=True)
    vector = {("vector", n): part.features for n, part in parts if not isinstance(part, Pixels)}
    features = {("body", ""): design.vector_body.features} if design.vector_body else dict(vector)
    features |= {("image", image.name): own.features for image, own in design.encoders.items()}
    heads = zip(spaces.actions, design.heads, strict=True)
    outputs = {("action", name): head.outputs for name, head in heads}
    return vector, features | {("memory", ""): design.memory}, outputs


def _moves(old: Runs, new: Runs) -> Iterator[tuple[slice, slice, slice]]:
    """For each old run: where it was, where it goes, and the whole of the run that it begins."""
    before, after = (
        dict(zip(runs, itertools.accumulate(runs.values(), initial=0), strict=False))
        for runs in (old, new)
    )
    for key, length in old.items():
        was, now = before[key], after[key]
        yield slice(was, was + length), slice(now, now + length), slice(now, now + new[key])
