"""Changes the format of an imported network's large weights."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kpcore.errors import ModelFileError
from kpcore.graph.value import Array
from kpcore.graph.weights import LARGE, as_matrix
from kpcore.nn.compressed import uncompressed
from kpcore.nn.network import Network
from kpcore.onnx.assembly import assemble
from kpcore.onnx.operators.compressed import N_BITS, WIDEN, dequantize, n_bit_weights
from kpcore.onnx.operators.lowering import converted, stored
from kpcore.onnx.operators.program import Program, Step, uses_by_name
from kpcore.onnx.operators.tensor import FLOAT, HALF, TYPE_CODES, Tensor
from kpcore.onnx.quantizing import BLOCK_SIZES, quantized

WEIGHT_FORMATS = ("float32", "float16", "int8", "int4")
_READERS = {
    **dict.fromkeys(["MatMul", "Gemm"], (0, 1)),
    **dict.fromkeys(["Conv", "ConvTranspose"], (1,)),
    **dict.fromkeys(["RNN", "GRU", "LSTM"], (1, 2)),
    **dict.fromkeys(["Gather", "Transpose", "Identity"], (0,)),
}
"""The inputs of these operators that are matrices of weights, and so bear being rounded."""
_SUFFIX = re.compile(r"(_quantized|_Q[48]| codes)$")


def in_format(network: Network, format: str, file_name: str) -> Network:
    """With its large weights in one of `WEIGHT_FORMATS`, whatever they were in."""
    draft = _Draft(network)
    try:
        draft.rewrite(draft.dequantized)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ModelFileError(
            f"{file_name} has quantised weights that do not fit their node "
            f"({str(error).rstrip('.')}). Export or fetch it again."
        ) from error
    network = uncompressed(draft.network())
    if format == "float32":
        return network
    draft = _Draft(network)
    draft.compress(network.structure.parameters, format)
    made = draft.network()
    return replace(made, structure=replace(made.structure, layers=network.structure.layers))


def with_onnx_nodes(network: Network) -> Network:
    """With float32 for the weights that import quantised, since ONNX lacks their node."""
    program = network.structure.source
    if not (isinstance(program, Program) and any(step.op == WIDEN for step in program.steps)):
        return network
    draft = _Draft(network)
    draft.rewrite(lambda step: draft.dequantized(step) if step.op == WIDEN else None)
    return draft.network()


class _Matrix(NamedTuple):
    name: str
    data: Array
    is_turned: bool
    """Whether `data` is its transpose. Then rows run along the depth of its products, which suits
    both the blocks and the kernels."""
    readers: set[str]


class _Draft:
    """A network's steps and tensors, while they are being changed."""

    def __init__(self, network: Network) -> None:
        program = network.structure.source
        assert isinstance(program, Program)
        self._network, self._program, self._steps = network, program, list(program.steps)
        self._arrays = {**network.structure.constants, **network.weights}
        self._arrays |= {name: self._arrays[name].reshape(()) for name in program.scalars}
        self._arrays |= {name: np.asarray(self._arrays[name], HALF) for name in program.halves}
        self._learned = set(network.weights)
        self._makers = {name: step for step in program.steps for name in step.outputs if name}
        self._taken = {*self._arrays, *self._makers, *(port.name for port in program.inputs)}
        self._floats: dict[tuple[object, ...], str] = {}

    def network(self) -> Network:
        program = replace(self._program, steps=tuple(self._steps))
        made = assemble(program, self._arrays, self._learned)
        return replace(self._network, structure=made.structure, weights=made.weights)

    def rewrite(self, rule: Callable[[Step], list[Step] | None]) -> None:
        """What the new steps leave unused is dropped later."""
        with np.errstate(all="ignore"):
            self._steps = [new for step in self._steps for new in rule(step) or [step]]

    def dequantized(self, step: Step) -> list[Step] | None:
        """Steps that do the same with float weights, if this one ends a quantised layer."""
        if step.op in ("DequantizeLinear", WIDEN) and (given := self._known(*step.inputs)):
            tensors = dict(zip(filter(None, step.inputs), given, strict=True))
            result = converted(replace(step, when=()), tensors, final=True)
            name = self._add(step.inputs, result[step.outputs[0]])
            return [_like(step, "Identity", name)]
        if step.op == "DequantizeLinear":
            return self._float_gather(step)
        if step.op == N_BITS:
            return self._float_n_bits(step)
        return self._float_product(step) if step.op == "Mul" else None

    def compress(self, parameters: Collection[str], format: str) -> None:
        steps, names = list[Step](), dict[str, str]()
        for group in self._groups(parameters):
            first, readers = group[0], {op for matrix in group for op in matrix.readers}
            if format == "float16" and first.is_turned:
                # It can become a parameter again, so it keeps its shape.
                group = [first := first._replace(data=first.data.T, is_turned=False)]
            # At 4 bits, an embedding that is also the output layer doubles GPT-2's perplexity.
            own = "int8" if format == "int4" and {"Gather"} < readers else format
            steps.append(self._compressed(first.name, first.data, own))
            (widened,) = steps[-1].outputs
            for name, _, is_turned, _ in group:
                if is_turned:
                    steps.append(self._step("Transpose", [widened], f"{name} turned", perm=(1, 0)))
                names[name] = steps[-1].outputs[0] if is_turned else widened
        self._steps = steps + [step.reading(names) for step in self._steps]

    def _groups(self, parameters: Collection[str]) -> list[list[_Matrix]]:
        """The parameters to compress. Output layers that equal an embedding are in its group."""
        uses = uses_by_name(self._steps)
        outputs, found = {port.name for port in self._program.outputs}, list[_Matrix]()
        for name in parameters:
            data, readers = self._arrays[name], {step.op for step, _ in uses[name]}
            suits = all(index in _READERS.get(step.op, ()) for step, index in uses[name])
            if suits and data.size > LARGE and data.ndim > 1 and name not in outputs:
                is_turned = data.ndim == 2 and all(_is_right_operand(*use) for use in uses[name])
                found.append(_Matrix(name, data.T if is_turned else data, is_turned, readers))
        tables = [[matrix] for matrix in found if "Gather" in matrix.readers]
        others = []
        for matrix in (matrix for matrix in found if "Gather" not in matrix.readers):
            if tied := next((own for own in tables if _are_equal(own[0].data, matrix.data)), None):
                tied.append(matrix)
            else:
                others.append([matrix])
        return tables + others

    def _compressed(self, name: str, data: Array, format: str) -> Step:
        """Store a tensor, and make the step that gives it back."""
        if format == "float16":
            fits = np.abs(data).max() <= np.finfo(HALF).max
            self._arrays[name] = np.asarray(data, HALF if fits else None, order="C")
            if data.dtype == HALF:
                return self._step("Identity", [name], f"{name} widened")
            return self._step("Cast", [name], f"{name} widened", to=TYPE_CODES[FLOAT])
        matrix = data.reshape(as_matrix(data.shape))
        bits = 4 if format == "int4" and matrix.shape[1] % 2 == 0 else 8
        parts = quantized(matrix, bits)._asdict()
        inputs = {self._fresh(f"{name} {key}"): a for key, a in parts.items() if a is not None}
        self._arrays |= inputs
        settings = {"bits": bits, "block_size": BLOCK_SIZES[bits], "shape": data.shape}
        settings |= {"output_dtype": TYPE_CODES[HALF]} if data.dtype == HALF else {}
        return self._step(WIDEN, inputs, f"{name} widened", **settings)

    def _float_gather(self, step: Step) -> list[Step] | None:
        """Gather, and then DequantizeLinear with one scale."""
        gather = self._made_by(step.inputs[0], "Gather")
        names = (*gather.inputs[:1], *step.inputs[1:]) if gather else ()
        given = self._known(*names)
        if not (gather and given and all(item.size == 1 for item in given[1:])):
            return None
        name = self._add(names, dequantize(*given, **step.attributes))
        return [replace(gather, inputs=(name, *gather.inputs[1:]), outputs=step.outputs)]

    def _float_n_bits(self, step: Step) -> list[Step] | None:
        a, b, scales, zeros, groups, bias = (*step.inputs, "", "", "")[:6]
        if groups or not (given := self._known(b, scales, zeros)):
            return None
        settings = {"bits": 4, **step.attributes}
        sizes = settings["bits"], settings["block_size"], settings["N"]
        weights = n_bit_weights(given[0], given[1], given[2] if zeros else None, *sizes)
        matrix = weights.slice(1, 0, settings["K"]).transpose(1, 0).retyped(given[1].dtype)
        product = _like(step, "MatMul", a, self._add(step.inputs[1:4], matrix))
        if not bias:
            return [product]
        product = replace(product, outputs=(self._fresh(f"{step.outputs[0]} unbiased"),))
        return [product, _like(step, "Add", *product.outputs, bias)]

    def _float_product(self, step: Step) -> list[Step] | None:
        """DynamicQuantizeLinear, MatMulInteger and Cast, times both operands' scales."""
        if len(step.inputs) != 2:
            return None
        cast, scales = map(self._made_by, step.inputs, ("Cast", "Mul"))
        product = cast and self._made_by(cast.inputs[0], "MatMulInteger")
        rounding = product and self._made_by(product.inputs[0], "DynamicQuantizeLinear")
        if not (scales and product and rounding and len(scales.inputs) == 2):
            return None
        a_codes, b, a_zero, b_zero = (*product.inputs, "", "")[:4]
        given = self._known(b, scales.inputs[1], b_zero)
        if (
            not given
            or given[0].rank != 2
            or rounding.outputs != (a_codes, scales.inputs[0], a_zero)
        ):
            return None
        name = self._add((b, scales.inputs[1], b_zero), dequantize(*given))
        return [replace(_like(step, "MatMul", rounding.inputs[0], name), name=product.name)]

    def _made_by(self, name: str, op: str) -> Step | None:
        step = self._makers.get(name)
        return step if step and step.op == op and step.inputs else None

    def _known(self, *names: str) -> list[Tensor]:
        """These tensors, less the names that are empty. It is empty unless the file holds all."""
        given = list(filter(None, names))
        if not all(name in self._arrays for name in given):
            return []
        return [stored(self._program, {name: self._arrays[name]})[name] for name in given]

    def _add(self, sources: tuple[str, ...], tensor: Tensor) -> str:
        """Store what these tensors dequantise to, as a parameter that is named after the first."""
        if sources not in self._floats:
            self._floats[sources] = name = self._fresh(_SUFFIX.sub("", sources[0]))
            self._arrays[name] = np.asarray(tensor.setting, tensor.dtype, order="C")
            self._learned.add(name)
        return self._floats[sources]

    def _step(self, op: str, inputs: Collection[str], output: str, **attributes: object) -> Step:
        return Step(op, 1, tuple(inputs), (self._fresh(output),), attributes)

    def _fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def _like(step: Step, op: str, *inputs: str) -> Step:
    return replace(step, op=op, version=1, inputs=inputs, attributes={})


def _is_right_operand(step: Step, index: int) -> bool:
    return index == 1 and step.op in ("MatMul", "Gemm") and not step.attributes.get("transB")


def _are_equal(a: Array, b: Array) -> bool:
    is_alike = (a.shape, a.dtype) == (b.shape, b.dtype)
    return is_alike and np.array_equal(a[0], b[0]) and np.array_equal(a, b)
