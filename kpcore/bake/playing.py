"""The plan with which a brain plays a network that another tool trained as a policy.

It serves any declarations, which reach it as settings. A row of "x" joins the model's inputs, and
the program "play" turns that into the outputs "y". A recurrent policy also reads "memory", and
writes "next_memory". Then the program "actions" decodes "y", as kpcore/graph/decoding.py explains.

An imported model's plan describes those rows by ports that have no place, in the order of their
columns: "in/NAME" for each input, and "part/N" for each run of outputs, with its kind in `names`.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

from kpcore.bake.file import Baked
from kpcore.bake.prediction import add_buckets, add_graph, renamed, tensors_of
from kpcore.compiler.format import Plan
from kpcore.compiler.network.inference import compile_programs
from kpcore.compiler.ports import TENSOR, Port, Role
from kpcore.compiler.target import Target
from kpcore.errors import InputError
from kpcore.graph import checks, decoding
from kpcore.graph.batching import stacked
from kpcore.graph.functions import columns
from kpcore.graph.value import Value, apply, variable, variables_in
from kpcore.nn.network import INPUT, VALUE, Structure
from kpcore.onnx.operators.policy import Observation, PolicyForm, policy_form
from kpcore.onnx.operators.program import KEYS, Program
from kpcore.runtime.passes import Cost

BATCH_BUCKETS = (1, 32, 512)
MOST_OUTPUTS = 256
"""Of a baked policy. Decoding takes work for each pair of outputs."""


class Playing:
    def __init__(self, structure: Structure) -> None:
        self._structure, source = structure, structure.source
        self._form = (
            policy_form(source, tensors_of(structure)) if isinstance(source, Program) else None
        )
        self.bounds = VALUE if self._form else structure.input_bounds
        """Of the values of "x"."""
        self.one = self.outputs(1)
        self.inputs = {
            n: v.shape
            for n, v in variables_in(self.one.values()).items()
            if not n.startswith(TENSOR)
        }
        """The ports that have a row for each agent, with the shape of one."""
        self.cost = Cost.of(list(self.one.values()), self.inputs)

    def outputs(self, rows: int) -> dict[str, Value]:
        """What "play" writes. Built for more than one row, it fits any number."""
        structure, form = self._structure, self._form
        if form:
            return _imported(form, rows)
        ports = {TENSOR + n: variable(TENSOR + n, s) for n, s in structure.variables.items()}
        x = variable(INPUT, (rows, math.prod(structure.input_shape)))
        y = structure.output_from_ports(ports | {INPUT: x.reshape(-1, *structure.input_shape)})
        return {"y": y.reshape(-1, y.size // rows)}

    def layout(self) -> dict[str, Port]:
        """The ports that describe "x" and "y"."""
        ports = {}
        for name, shape, takes_bytes in self._form.observations if self._form else ():
            ports[f"in/{name}"] = Port(Role.INPUT, (1, *shape), (), names=("bytes",) * takes_bytes)
        for index, (kind, width) in enumerate(self._form.parts if self._form else ()):
            ports[f"part/{index}"] = Port(Role.OUTPUT, (1, width), (), names=(kind,))
        return ports


def add_play(baked: Baked, structure: Structure) -> None:
    playing = Playing(structure)
    if (width := playing.one["y"].size) > MOST_OUTPUTS:
        raise InputError(
            f"The model gives {width} outputs. Without Python, another tool's policy can have "
            f"{MOST_OUTPUTS}."
        )

    def compile_for(rows: int, target: Target) -> Plan:
        outputs = playing.outputs(rows)
        flags = [checks.non_finite(value) for value in outputs.values()]
        flags.append(checks.outside(variables_in(outputs.values())[INPUT], *playing.bounds[1:]))
        faults = sum(map(checks.by_row, flags[1:]), checks.by_row(flags[0]))
        programs = {"play": outputs | {"faults": faults}, "actions": decoder(rows, width)}
        inputs = dict.fromkeys((*playing.inputs, "forbidden", "keys")) | {INPUT: playing.bounds}
        plan = compile_programs(programs, target, inputs)
        return replace(plan, ports={**plan.ports, **playing.layout()})

    add_buckets(baked, "play", compile_for, max(playing.cost.widest, width * width), BATCH_BUCKETS)
    if isinstance(structure.source, Program):
        add_graph(baked, "play", playing.one)


def decoder(rows: int, width: int) -> dict[str, Value]:
    """The program "actions". It fits any number of rows."""
    y, forbidden = (variable(n, (rows, width)).reshape(-1, 1, width) for n in ("y", "forbidden"))
    return decoding.actions(y, forbidden, variable("keys", (rows, 1)).reshape(-1, 1, 1))


def _imported(form: PolicyForm, rows: int) -> dict[str, Value]:
    own = form.variables
    seen = _split(INPUT, rows, [own[item.name].size for item in form.observations])
    given = {own[o.name]: _as_taken(o, x) for o, x in zip(form.observations, seen, strict=True)}
    states = [own[name] for name in form.states]
    given |= dict(zip(states, _split("memory", rows, [s.size for s in states]), strict=True))
    if KEYS in own:
        given[own[KEYS]] = variable("keys", (rows, 1))
    # The model's own variables get their ports' names here, so none can clash with the plan's.
    inputs = {item.attributes["name"] for item in own.values()}
    (row,) = renamed({"y": form.row}, lambda n: f"in/{n}" if n in inputs else TENSOR + n).values()
    found = variables_in([row])
    given = {found.get(f"in/{old.attributes['name']}", old): new for old, new in given.items()}
    whole, width = stacked(row, given).reshape(-1, row.size), sum(n for _, n in form.parts)
    outputs = {"y": columns(whole, 0, width)}
    return outputs | {"next_memory": columns(whole, width, row.size - width)} if states else outputs


def _as_taken(observation: Observation, x: Value) -> Value:
    """An input that may be an image has the port "image/NAME", with two numbers in a row.

    The first multiplies it. The second is 1 if its channels must move from first to last.
    """
    if len(observation.shape) not in (2, 3):
        return x
    scale, moves = _split(f"image/{observation.name}", x.shape[0], [1, 1])
    channels, size = observation.shape[-1], x.shape[1]
    moved = x.reshape(-1, channels, size // channels).transpose(0, 2, 1).reshape(-1, size)
    return (apply("mask", moved, moves) + apply("mask", x, 1.0 - moves)) * scale


def _split(port: str, rows: int, widths: list[int]) -> list[Value]:
    whole = variable(port, (rows, sum(widths)))
    edges = itertools.pairwise(itertools.accumulate(widths, initial=0))
    return [columns(whole, start, stop - start) for start, stop in edges]
