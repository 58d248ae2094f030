"""Plans that compute graphs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from kpcore.compiler.format import Plan
from kpcore.compiler.network.arena import Arena
from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.network.simplifying import simplified
from kpcore.compiler.network.weights import kept_apart
from kpcore.compiler.ports import TENSOR, Bounds, Role
from kpcore.compiler.target import Target
from kpcore.graph.value import Value, ancestry, variables_in

Programs = Mapping[str, Mapping[str, Value]]
"""For each program, what it writes to each port. A variable reads the port of its name."""


def compile_programs(
    programs: Programs,
    target: Target,
    inputs: Mapping[str, Bounds | None] | None = None,
    weights: Collection[str] = (),
) -> Plan:
    """`inputs` names the variables that hold rows, each with the values that it may hold.

    `weights` names those that are a model's tensors, if their names do not say so.
    """
    arena, inputs = Arena(target), inputs or {}
    programs = {
        name: dict(zip(ports, simplified([*ports.values()]), strict=True))
        for name, ports in programs.items()
    }
    written = {name: value.shape for ports in programs.values() for name, value in ports.items()}
    values = ancestry(value for ports in programs.values() for value in ports.values())
    read = {name: value.shape for name, value in variables_in(values).items()}
    fixed = {name for name in read if name.startswith(TENSOR) or name in weights} - written.keys()
    apart = kept_apart(values, fixed)
    for name, shape in (read | written).items():
        if name in apart:
            arena.weights(name, shape, *apart[name])
        elif name in inputs:
            arena.port(name, Role.INPUT, shape, bounds=inputs[name])
        elif name.startswith(TENSOR):
            arena.port(name, Role.PARAMETER, shape, changes=name in written)
        elif name in written:
            arena.port(name, Role.STATE if _is_carried(name, programs) else Role.OUTPUT, shape)
        else:
            arena.port(name, Role.SETTING, shape)
    launches = {name: arena.assign(ports) for name, ports in programs.items()}
    scheduled = {name: arena.schedule(own) for name, own in launches.items()}
    buffers, shared = {ARENA: arena.bytes, **arena.shared}, frozenset(arena.shared)
    return Plan(buffers, shared, scheduled, arena.ports, arena.contents, shared=shared)


def compile_inference(
    outputs: Sequence[Value],
    target: Target,
    weights: Collection[str] = (),
    carried: Mapping[int, str] | None = None,
) -> Plan:
    """A plan whose one program, "predict", writes the outputs to the ports of `output_port`.

    An output whose index is in `carried` is written over that variable instead.
    """
    ports = {(carried or {}).get(at, output_port(at)): value for at, value in enumerate(outputs)}
    return compile_programs({"predict": ports}, target, weights=weights)


def output_port(index: int) -> str:
    return f"@output {index}"


def _is_carried(name: str, programs: Programs) -> bool:
    """Whether a program reads this port as well as writing it."""
    return any(name in own and name in variables_in(own.values()) for own in programs.values())
