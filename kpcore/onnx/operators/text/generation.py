"""From some more tokens of a text, and the cache of those before them, to its next token."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from kpcore.errors import InputError
from kpcore.graph.value import Shape
from kpcore.onnx.operators.program import Port, Program
from kpcore.onnx.operators.tensor import BOOL, FLOAT, INDEX
from kpcore.onnx.operators.text import sampling
from kpcore.onnx.operators.text.wrapper import LENGTH, PER_CALL, TOKENS, Wrapped, Wrapper

NEXT = "%next"
LONGEST_PIECE = 32
"""A longer prompt takes several calls, so that no plan needs room for all of one at once."""
_BRANCH = "use_cache_branch"
_PAST = re.compile(r"^past(_key_values)?")
_PRODUCTS = ("MatMul", "com.microsoft.MatMulNBits")
_ELEMENTWISE = ("Add", "Cast", "Div", "Identity", "Mul", "Tanh")


def generation(model: Program, shapes: Mapping[str, Shape]) -> Wrapped:
    """It takes `TOKENS` as one row, the `sampling.SETTINGS` and the cache, and gives `NEXT`."""
    wrapper = Wrapper(model, shapes)
    logits, carry = _logits(model), _cache(model)
    length = (wrapper.ids.shape or ())[1]
    if isinstance(length, int) and length != 1:
        raise InputError(
            f"The model takes only {wrapper.ids.spelt()}. Export it with dynamic axes."
        )
    past = [_for_one(port) for port in model.inputs if port.name in carry.values()]
    first = wrapper.length(past[0].name, (past[0].shape or ()).index(LENGTH))
    total = wrapper.step("Add", first, wrapper.length(TOKENS, 1))
    mask = wrapper.filled(wrapper.step("Concat", wrapper.constant(1, INDEX), total, axis=0), 1)
    wrapper.feed(mask, first, [_BRANCH, *carry.values()])
    # The branch that uses the cache may have been traced with one token, and so lack a causal mask.
    if has_branches := any(port.name == _BRANCH for port in model.inputs):
        wrapper.cast(wrapper.constant(1), BOOL, _BRANCH)
    last = wrapper.cast(_add_model(wrapper, logits))
    sampling.add_draw(
        wrapper, wrapper.step("Reshape", last, wrapper.constant((1, -1), INDEX)), NEXT
    )
    most = 1 if has_branches or length == 1 else min(LONGEST_PIECE, wrapper.limits.max_length)
    inputs = [Port(TOKENS, INDEX, (1, 1 if most == 1 else PER_CALL))]
    inputs += [Port(name, FLOAT, (1,)) for name in sampling.SETTINGS]
    present = [port._replace(shape=None) for port in model.outputs if port.name in carry]
    return wrapper.finish([*inputs, *past], [Port(NEXT, FLOAT, (1,)), *present], most, carry)


def _logits(model: Program) -> str:
    for port in model.outputs:
        if "logits" in port.name and len(port.shape or ()) == 3:
            return port.name
    raise InputError(
        f"The model gives {model.main_output!r}, and no logits for each token. Use a model that "
        "generates text, such as GPT-2."
    )


def _cache(model: Program) -> dict[str, str]:
    outputs = {port.name for port in model.outputs}
    names = (port.name for port in model.real_inputs if _PAST.match(port.name))
    carry = {_PAST.sub("present", name): name for name in names}
    if not carry or not carry.keys() <= outputs:
        raise InputError(
            'The model lacks a cache: "past_key_values" inputs, each with a "present" output. '
            'Export it for the task "text-generation-with-past".'
        )
    return carry


def _for_one(port: Port) -> Port:
    """A part of the cache, for one text. The last of its free axes is the one that grows."""
    free = [axis for axis, length in enumerate(port.shape or ()) if isinstance(length, str)]
    if len(free) not in (1, 2):
        raise InputError(
            f"The model's cache is {port.spelt()}. Export it with dynamic axes for the batch and "
            "the length, and no others."
        )
    lengths: dict[int, int | str] = {free[0]: 1, free[-1]: LENGTH}
    return port._replace(shape=tuple(lengths.get(*pair) for pair in enumerate(port.shape or ())))


def _add_model(wrapper: Wrapper, logits: str) -> str:
    """Add the model's steps, and give the logits of the last token alone.

    The product with the vocabulary is the largest of all, so the other tokens are dropped before
    it, where nothing after it mixes them.
    """
    model, chain, name = wrapper.model, [], logits
    wrapper.steps += model.steps
    makers = {step.outputs[0]: step for step in model.steps if not step.when}
    while (step := makers.get(name)) and step.op in (*_ELEMENTWISE, *_PRODUCTS):
        sources = [source for source in step.inputs if source in model.varying]
        if len(sources) != 1 or (step.op in _PRODUCTS and sources[0] != step.inputs[0]):
            break
        chain.append((step, name := sources[0]))
        if step.op in _PRODUCTS:
            break
    last = wrapper.step("Slice", name, starts=(-1,), ends=(2**31 - 1,), axes=(-2,))
    for step, source in reversed(chain):
        output = f"%text/last/{step.outputs[0]}"
        wrapper.steps.append(replace(step.reading({source: last}), outputs=(output,)))
        last = output
    return last
