"""A language model as the network that embeds texts, or that chooses a text's next token."""

from __future__ import annotations

from dataclasses import replace

from kpcore.errors import InputError
from kpcore.nn.model import Model, model_of
from kpcore.nn.network import Structure
from kpcore.onnx.operators.program import Program
from kpcore.onnx.operators.text.embedding import embedding
from kpcore.onnx.operators.text.generation import generation
from kpcore.onnx.operators.text.wrapper import Limits, Wrapped

TASKS = {"embed": embedding, "generate": generation}


def for_task(structure: Structure, task: str) -> tuple[Structure, Wrapped]:
    """It has the same weights. An InputError says why the model does not suit the task."""
    if not isinstance(structure.source, Program):
        raise InputError("The model is made of layers. Import a language model from an ONNX file.")
    shapes = {name: tensor.shape for name, tensor in structure.tensors().items()}
    wrapped = TASKS[task](structure.source, shapes)
    constants = {**structure.constants, **wrapped.constants}
    return replace(structure, source=wrapped.program, constants=constants, layers=()), wrapped


def model_for(model: Model, task: str) -> tuple[Model, Limits]:
    """A model on the same device, which carries its cache from call to call."""
    structure, wrapped = for_task(model._network.structure, task)
    made = model_of(replace(model._network, structure=structure), model.device)
    made.carry = wrapped.carry
    return made, wrapped.limits
