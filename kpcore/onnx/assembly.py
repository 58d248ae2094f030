"""Makes a network of a program: it picks the parameters, and folds batch normalisation."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from kpcore.graph.lengths import has_free
from kpcore.graph.value import Array, Value
from kpcore.graph.weights import LARGE
from kpcore.nn.network import COMPRESSED_TYPES, Compressed, LayerInfo, Network, Structure, layer_of
from kpcore.onnx.operators.compressed import FIRST_FACTOR, N_BITS, WIDEN
from kpcore.onnx.operators.lowering import Lowered
from kpcore.onnx.operators.program import Program, Step, behind, uses_by_name
from kpcore.onnx.operators.rows import try_out
from kpcore.onnx.operators.table import domain_and_name
from kpcore.onnx.operators.tensor import FLOAT, HALF

_SETTINGS = {
    **dict.fromkeys(["Resize", "Upsample", "Pad", "Clip", "Pow", "Dropout", "OneHot"], 1),
    **dict.fromkeys(["QuantizeLinear", "DequantizeLinear", "ConstantOfShape"], 1),
    **dict.fromkeys(["Range", "Where", "Greater", "Less", "Equal", "Max", "Min"], 0),
    **dict.fromkeys(["QLinearConv", "QLinearMatMul", "com.microsoft.QGemm", "STFT"], 1),
    "BatchNormalization": 3,
    **FIRST_FACTOR,
    "com.microsoft.RotaryEmbedding": 1,
    "com.microsoft.GroupQueryAttention": 5,
}
"""From which input on an operator takes settings or statistics, which training must not change."""
_CODES = {
    **dict.fromkeys(["DequantizeLinear", "Gather", "Transpose", WIDEN], 0),
    **dict.fromkeys(["MatMulInteger", "ConvInteger", N_BITS], 1),
    **dict.fromkeys(["QLinearMatMul", "QLinearConv", "com.microsoft.QGemm"], 3),
}
"""The input at which each of these operators takes quantised weights."""
_TAKE_LONE_WEIGHTS = ("Add", "Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu")
_NUMBERED = re.compile(r"(onnx::\w+_|val_|Parameter|_v_)?\d+")
_ROLES = {
    **dict.fromkeys(["Conv", "ConvTranspose", "Gemm", "MatMul"], ("weight", "bias")),
    **dict.fromkeys(["RNN", "GRU", "LSTM"], ("weight", "recurrence", "bias")),
}
_TELLING = ("kernel_shape", "strides", "group", "hidden_size", "direction", "mode", "axis", "perm")


def assemble(
    program: Program, tensors: Mapping[str, Array], initializers: Collection[str]
) -> Network:
    arrays, learned = dict(tensors), set(initializers)
    program = _renamed(_needed(program), arrays, learned)
    program = _needed(_folded(program, arrays, learned))
    uses = uses_by_name(program.steps)
    used = {port.name for port in program.outputs}
    used |= {name for step in program.steps for name in step.needs}
    arrays = {name: data for name, data in arrays.items() if name in used}
    program = replace(
        program,
        scalars=tuple(name for name, data in arrays.items() if not data.ndim),
        halves=tuple(name for name, data in arrays.items() if data.dtype == HALF),
    )
    names = [name for name in arrays if name in learned and _learns(arrays[name], uses[name])]
    outputs = {port.name for port in program.outputs}
    compressed = {
        name: Compressed(data.shape, data.dtype)
        for name, data in arrays.items()
        if name not in outputs and _stays_compressed(data, uses[name], name in names)
    }
    arrays |= {name: arrays[name].astype(FLOAT) for name in {*program.halves} - {*compressed}}
    parameters = {name: arrays[name].shape for name in names if name not in compressed}
    weights = {name: arrays.pop(name) for name in (*parameters, *compressed)}
    constants = {name: np.atleast_1d(data) for name, data in arrays.items()}
    structure = Structure(program, constants, parameters, (), compressed)
    layers = _layers(program, weights, try_out(program, structure.tensors()))
    return Network(replace(structure, layers=tuple(layers)), weights)


def _learns(data: Array, uses: list[tuple[Step, int]]) -> bool:
    is_float = data.dtype in (FLOAT, HALF)
    if not (is_float and uses and data.ndim and data.size and np.isfinite(data).all()):
        return False
    return all(
        index < _SETTINGS.get(step.op, index + 1)
        and (data.size > 1 or step.op in _TAKE_LONE_WEIGHTS)
        for step, index in uses
    )


def _stays_compressed(data: Array, uses: list[tuple[Step, int]], learns: bool) -> bool:
    """Whether it is large, and is float16 weights, or the codes or scales of quantised ones."""
    is_packed = any(
        index == _CODES[step.op] and step.attributes.get("bits", 4) == 4
        for step, index in uses
        if step.op in (WIDEN, N_BITS)
    )
    if data.size * (1 + is_packed) <= LARGE or data.dtype not in COMPRESSED_TYPES or not uses:
        return False
    if learns:
        return bool(data.dtype == HALF)
    is_whole = data.dtype.kind != "f"
    return (is_whole or bool(np.isfinite(data).all())) and all(
        index >= FIRST_FACTOR.get(step.op, index + 1) or (is_whole and index == _CODES.get(step.op))
        for step, index in uses
    )


def _needed(program: Program) -> Program:
    """Without the steps that no output depends on."""
    return replace(program, steps=behind((port.name for port in program.outputs), program.steps))


def _renamed(program: Program, arrays: dict[str, Array], learned: set[str]) -> Program:
    """Weights that an exporter only numbered take their node's name, so a layer can be frozen."""
    taken = {*arrays, *(port.name for port in program.inputs)}
    taken |= {name for step in program.steps for name in step.outputs}
    kept = {port.name for port in program.outputs}
    names, counts = dict[str, str](), Counter[str]()
    for step in program.steps:
        counts[step.op] += 1
        # PyTorch names a node after its module, as in "/head/0/Conv".
        layer = ".".join(step.name.split("/")[1:-1]) or f"{step.op.lower()}_{counts[step.op]}"
        for old, role in zip(step.inputs[1:], _ROLES.get(step.op, ()), strict=False):
            free = f"{layer}.{role}" not in taken and not layer.startswith("trainer")
            if free and old in learned and old not in kept and _NUMBERED.fullmatch(old):
                names[old] = new = f"{layer}.{role}"
                arrays[new] = arrays.pop(old)
                learned ^= {old, new}
                taken.add(new)
    return replace(program, steps=tuple(step.reading(names) for step in program.steps))


def _folded(program: Program, arrays: dict[str, Array], learned: set[str]) -> Program:
    """Each batch normalisation that follows a convolution becomes part of its weights."""
    uses = Counter(name for step in program.steps for name in step.needs)
    uses.update(port.name for port in program.outputs)
    # Exporters store equal tensors once, and name them again with an Identity.
    known = dict(arrays)
    for step in program.steps:
        if step.op == "Identity" and step.inputs[0] in known:
            known[step.outputs[0]] = known[step.inputs[0]]
    makers = {step.outputs[0]: step for step in program.steps if step.op == "Conv"}
    steps = {step: step for step in program.steps}
    for norm in program.steps:
        if norm.op != "BatchNormalization" or len(norm.inputs) != 5 or any(norm.outputs[1:]):
            continue
        conv = makers.get(norm.inputs[0])
        if conv is None or uses[conv.outputs[0]] > 1 or norm.attributes.get("training_mode"):
            continue
        x, weight, *biases = filter(None, conv.inputs)
        vectors = [known.get(name) for name in (*norm.inputs[1:], *biases)]
        name = f"{layer_of(weight)}.bias"
        free = name not in uses or (biases == [name] and uses[name] == 1 and name in arrays)
        if weight not in arrays or uses[weight] > 1 or conv.when != norm.when or not free:
            continue
        filters = arrays[weight]
        if any(vector is None or vector.shape != filters.shape[:1] for vector in vectors):
            continue
        scale, shift, mean, variance, *bias = (np.asarray(item, np.float64) for item in vectors)
        with np.errstate(all="ignore"):
            gain = scale / np.sqrt(variance + norm.attributes.get("epsilon", 1e-5))
            arrays[weight] = (filters.T * gain).T.astype(filters.dtype, order="C")
            arrays[name] = ((sum(bias) - mean) * gain + shift).astype(filters.dtype)
        learned.add(name)
        uses[name] += 1
        steps[conv] = replace(conv, inputs=(x, weight, name), outputs=norm.outputs[:1])
        del steps[norm]
    return replace(program, steps=tuple(steps.values()))


def _layers(
    program: Program, weights: Mapping[str, Array], lowered: Lowered | None
) -> Iterator[LayerInfo]:
    """A layer for each step that works on the data, named after its weights if it has any."""
    counts = Counter[str]()
    for step in program.runnable:
        result = None if lowered is None else lowered.tensors.get(step.outputs[0])
        skipped = lowered is not None and result is None and step not in lowered.tail
        if (
            step.op == "Identity"
            or (result is not None and not isinstance(result.data, Value))
            or (skipped and step.when)
        ):
            continue
        counts[step.op] += 1
        owners = (layer_of(name) for name in step.inputs if name in weights)
        name = next(owners, f"{domain_and_name(step.op)[1].lower()}_{counts[step.op]}")
        settings = (f"{key}={step.attributes[key]}" for key in _TELLING if key in step.attributes)
        shape = () if result is None or has_free(result.shape[1:]) else result.shape[1:]
        yield LayerInfo(name, f"{step.op}({', '.join(settings)})", shape)
