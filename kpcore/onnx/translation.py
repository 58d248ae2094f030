"""Spells kpcore's own models in ONNX's operators."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kpcore.data.features import Features, Limits
from kpcore.errors import InputError
from kpcore.graph.convolving import Steps
from kpcore.graph.stored import Graph, Node
from kpcore.graph.value import Array, Value, apply, variable
from kpcore.linear.trained import Trained
from kpcore.onnx.operators.program import Port, Program, Step, behind
from kpcore.onnx.operators.recurrent import GATE_ORDERS
from kpcore.onnx.operators.tensor import DOUBLE, FLOAT, INDEX, TYPE_CODES

OPSET = 17
"""Old enough for the runtimes that games ship."""
_SAME = {
    **{
        "add": "Add",
        "subtract": "Sub",
        "multiply": "Mul",
        "divide": "Div",
        "quotient": "Div",
        "power": "Pow",
    },
    **{"maximum": "Max", "minimum": "Min", "matmul": "MatMul"},
    **dict.fromkeys(["stop_gradient", "dropout"], "Identity"),
    **{name: name.title() for name in ("exp", "log", "sqrt", "abs", "sin", "cos", "atan", "erf")},
    **{name: name.title() for name in ("relu", "tanh", "sigmoid", "softplus", "floor", "round")},
}
_TESTS = {"greater": "Greater", "equal": "Equal", "is_nan": "IsNaN"}


class _Writer:
    def __init__(self, tensors: Mapping[str, Array]) -> None:
        self.steps: list[Step] = []
        self.tensors = dict(tensors)
        self.names: dict[Value, str] = {}

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"/{len(self.steps) + 1}/{op}"
        self.steps.append(Step(op, OPSET, inputs, (name,), attributes, name))
        return name

    def numbers(self, *values: float, dtype: np.dtype[Any] = INDEX) -> str:
        name = f"/{len(self.tensors) + 1}/numbers"
        self.tensors[name] = np.array(values, dtype)
        return name

    def finish(self, inputs: tuple[Port, ...], results: Mapping[Port, str]) -> Program:
        for port, name in results.items():
            self.steps.append(Step("Identity", OPSET, (name,), (port.name,)))
        steps = behind([port.name for port in results], self.steps)
        return Program(inputs, tuple(steps), tuple(results))


def from_graph(
    graph: Graph, tensors: Mapping[str, Array], inputs: list[str], outputs: list[str]
) -> tuple[Program, dict[str, Array]]:
    """`inputs` and `outputs` are the names that the graph's are to have."""
    writer, names = _Writer(tensors), dict(zip(graph.inputs, inputs, strict=True))
    values = {name: variable(name, data.shape) for name, data in tensors.items()}
    values |= {name: variable(name, (1, *shape)) for name, shape in graph.inputs.items()}
    writer.names = {value: names.get(name, name) for name, value in values.items()}
    for node in graph.nodes:
        sources = [values[name] for name in node.inputs]
        values[node.output] = result = apply(node.op, *sources, **node.attributes)
        writer.names[result] = _spelt(writer, node, [writer.names[s] for s in sources], result)
    given = (Port(names[name], FLOAT, ("batch", *shape)) for name, shape in graph.inputs.items())
    results = {
        Port(new, FLOAT, ("batch", *values[old].shape[1:])): writer.names[values[old]]
        for new, old in zip(outputs, graph.outputs, strict=True)
    }
    return writer.finish(tuple(given), results), writer.tensors


def _spelt(writer: _Writer, node: Node, inputs: list[str], result: Value) -> str:
    add, numbers, own, first = writer.add, writer.numbers, node.attributes, inputs[0]
    if node.op in _SAME:
        return add(_SAME[node.op], *inputs)
    if node.op in _TESTS:
        return add("Cast", add(_TESTS[node.op], *inputs), to=1)
    rules: dict[str, Callable[[], str]] = {
        "half": lambda: add("Cast", add("Cast", first, to=10), to=1),
        "mask": lambda: add("Where", add("Cast", inputs[1], to=9), first, _zero(writer)),
        "reshape": lambda: add("Reshape", first, numbers(*own["shape"])),
        "transpose": lambda: add("Transpose", first, perm=own["axes"]),
        "expand": lambda: add("Expand", first, numbers(*map(abs, own["shape"]))),
        "slice": lambda: add(
            "Slice", first, *(numbers(own.get(key, 1)) for key in ("start", "stop", "axis", "step"))
        ),
        "concatenate": lambda: add("Concat", *inputs, axis=own["axis"]),
        "gather": lambda: add("Gather", first, add("Cast", inputs[1], to=7)),
        "sum": lambda: add("ReduceSum", first, numbers(*own["axes"])),
        "max": lambda: add("ReduceMax", first, axes=own["axes"]),
        "conv2d": lambda: add("Conv", *inputs, **_geometry(result)),
        "conv2d_images": lambda: add("ConvTranspose", *inputs, **_geometry(result)),
        "gru": lambda: _recurrence(writer, result),
        "lstm": lambda: _recurrence(writer, result),
    }
    if node.op not in rules:
        raise InputError(f"The model uses the operator {node.op!r}, which ONNX does not have.")
    return rules[node.op]()


def _recurrence(writer: _Writer, result: Value) -> str:
    (gates, weight, *rest), size = result.inputs, result.shape[2]
    if len(rest) > 1:
        raise InputError("The model's GRU is reset between steps, which ONNX's GRU cannot be.")
    add, numbers, names = writer.add, writer.numbers, writer.names
    order = np.arange(gates.shape[2]).reshape(-1, size)[GATE_ORDERS[result.op]].ravel()
    columns, zeros = numbers(*order), numbers(*np.zeros(len(order)), dtype=FLOAT)

    def matrix(name: str) -> str:
        return add("Unsqueeze", add("Gather", add("Transpose", name), columns), numbers(0))

    # ONNX's nodes project the input themselves. Where no projection is found, they get a copy.
    if projection := _projection(gates):
        x, first, first_bias = (names[value] for value in projection)
        x = add("Reshape", x, numbers(-1, gates.shape[1], projection[0].shape[1]))
    else:
        x, first, first_bias = names[gates], numbers(), zeros
        writer.tensors[first] = np.eye(len(order), dtype=FLOAT)
    biases = (
        add("Gather", name, columns) for name in (first_bias, names[rest[0]] if rest else zeros)
    )
    states = add(
        result.op.upper(),
        add("Transpose", x, perm=(1, 0, 2)),
        matrix(first),
        matrix(names[weight]),
        add("Unsqueeze", add("Concat", *biases, axis=0), numbers(0)),
        hidden_size=size,
        **({"linear_before_reset": 1} if result.op == "gru" else {}),
    )
    return add("Transpose", add("Squeeze", states, numbers(1)), perm=(1, 0, 2))


def _projection(gates: Value) -> tuple[Value, Value, Value] | None:
    """x, weight and bias, if the gates are `x @ weight + bias` with a row of x for each step."""
    total = gates.inputs[0] if gates.op == "reshape" else gates
    if total.op != "add" or total.shape[1:] != gates.shape[2:]:
        return None
    product, bias = total.inputs
    if product.op != "matmul" or product.shape != total.shape or bias.shape != gates.shape[2:]:
        return None
    return product.inputs[0], product.inputs[1], bias


def _zero(writer: _Writer) -> str:
    name = writer.numbers(0, dtype=FLOAT)
    writer.tensors[name] = writer.tensors[name].reshape(())
    return name


def _geometry(result: Value) -> dict[str, Any]:
    steps, (x, w) = Steps.of(**result.attributes), result.inputs
    found = {"kernel_shape": w.shape[2:], "strides": steps.stride, "pads": steps.padding * 2}
    if result.op == "conv2d_images":
        axes = result.shape[2:], x.shape[2:], steps.stride, steps.padding, steps.reach(w.shape[2:])
        found["output_padding"] = tuple(
            size + 2 * pad - (length - 1) * stride - reach
            for size, length, stride, pad, reach in zip(*axes, strict=True)
        )
    return {**found, "dilations": steps.dilation, "group": steps.groups}


def from_logistic(
    trained: Trained, input_name: str, output_name: str
) -> tuple[Program, dict[str, Array]]:
    """Its output is that of `predict_proba`."""
    weights, bias = trained.weights, trained.bias
    if len(bias) == 1:
        # The sigmoid of a score is its softmax beside a zero.
        weights, bias = (np.concatenate([np.zeros_like(item), item]) for item in (weights, bias))
    writer = _Writer({"mean": trained.mean, "linear.weight": weights, "linear.bias": bias})
    centred = writer.add("Sub", input_name, "mean")
    scores = writer.add("Gemm", centred, "linear.weight", "linear.bias", transB=1)
    result = {Port(output_name, FLOAT, ("batch", len(bias))): writer.add("Softmax", scores, axis=1)}
    rows = Port(input_name, FLOAT, ("batch", trained.width))
    return writer.finish((rows,), result), writer.tensors


def with_limits(
    program: Program, tensors: Mapping[str, Array], features: Features
) -> tuple[Program, dict[str, Array]]:
    """Its one input is kept within the limits first. With an origin, that input is float64."""
    if not features.limits:
        return program, dict(tensors)
    (port,) = program.real_inputs
    shape = (1, *map(int, (port.shape or ())[1:]))
    limits = [features.limits.get(place, Limits()) for place in range(np.prod(shape))]
    origin, low, high = np.array(limits).T.reshape(3, *shape)
    kind = DOUBLE if origin.any() else port.dtype
    own = {"limits.origin": origin, "limits.low": low, "limits.high": high}
    steps = [
        Step("Max", 13, (port.name, "limits.low"), ("/limits/Max",)),
        Step("Min", 13, ("/limits/Max", "limits.high"), ("/limits/Min",)),
        Step("Sub", 13, ("/limits/Min", "limits.origin"), ("/limits/Sub",)),
        Step("Cast", 13, ("/limits/Sub",), ("/limits/Cast",), {"to": TYPE_CODES[port.dtype]}),
    ]
    steps += (step.reading({port.name: "/limits/Cast"}) for step in program.steps)
    inputs = tuple(port._replace(dtype=kind) if p is port else p for p in program.inputs)
    limited = replace(program, inputs=inputs, steps=tuple(steps))
    return limited, {**tensors, **{name: data.astype(kind) for name, data in own.items()}}
