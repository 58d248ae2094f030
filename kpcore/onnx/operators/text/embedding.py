"""From texts to unit vectors."""

from __future__ import annotations

from collections.abc import Mapping

from kpcore.errors import InputError
from kpcore.graph.value import Shape
from kpcore.onnx.operators.program import Port, Program
from kpcore.onnx.operators.tensor import FLOAT, INDEX
from kpcore.onnx.operators.text.wrapper import LENGTH, MASK, PER_CALL, TOKENS, Wrapped, Wrapper

PRESENT, VECTORS = "%mask", "%vectors"
_SENTENCE_OUTPUTS = ("sentence_embedding", "sentence_embeddings", "text_embeds")


def embedding(model: Program, shapes: Mapping[str, Shape]) -> Wrapped:
    """It takes `TOKENS`, padded on the right, and `PRESENT`, which is 0 for the padding.

    `VECTORS` is the model's own embedding of each text, or else the mean of its tokens'.
    """
    wrapper = Wrapper(model, shapes)
    source = _embedding_output(model)
    rows, length = wrapper.ids.shape or ()
    if isinstance(length, int) or (isinstance(rows, int) and rows != 1):
        raise InputError(
            f"The model takes only {wrapper.ids.spelt()}. Export it with dynamic axes."
        )
    wrapper.feed(PRESENT, wrapper.constant(0, INDEX))
    wrapper.steps += model.steps
    vectors = wrapper.cast(source.name)
    if len(source.shape or ()) == 3:
        # The sum points the same way as the mean.
        weights = wrapper.step("Unsqueeze", wrapper.cast(PRESENT), axes=(2,))
        vectors = wrapper.step("Mul", vectors, weights)
        vectors = wrapper.step("ReduceSum", vectors, axes=(1,), keepdims=0)
    norms = wrapper.step("Max", wrapper.step("ReduceL2", vectors, axes=(1,)), 1e-12)
    wrapper.step("Div", vectors, norms, output=VECTORS)
    # Without a mask, a model would take the padding for text.
    can_pad = rows != 1 and any(port.name == MASK for port in model.real_inputs)
    rows = PER_CALL if can_pad else 1
    inputs = [Port(name, INDEX, (rows, LENGTH)) for name in (TOKENS, PRESENT)]
    output = Port(VECTORS, FLOAT, (rows, (source.shape or ())[-1]))
    return wrapper.finish(inputs, [output], wrapper.limits.per_call if can_pad else 1, {})


def _embedding_output(model: Program) -> Port:
    fitting = [
        port
        for port in model.outputs
        if len(port.shape or ()) in (2, 3) and port.dtype.kind == "f" and "logits" not in port.name
    ]
    if not fitting:
        raise InputError(
            f"The model gives {model.main_output!r}, and no embeddings. Use a sentence embedding "
            "model, such as all-MiniLM-L6-v2."
        )
    # BERT's "pooler_output" has a row for each text, but is not trained to compare them.
    return min(fitting, key=lambda it: (it.name not in _SENTENCE_OUTPUTS, -len(it.shape or ())))
