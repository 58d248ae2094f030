"""What Godot's other back ends and versions ask of a kernel. None of them can be run here."""

import io
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from godot.harness import require
from onnx_kit import loaded, stylizing, tied
from sequence_models import self_attention
from support import ROOT, saved

from kpcore import nn, rl
from kpcore.bake import Replay, bake
from kpcore.bake.file import Baked
from kpcore.bake.project import requests
from kpcore.bake.reading import kernel_of
from kpcore.compiler.format import Dispatch
from kpcore.compiler.freezing import frozen
from kpcore.modelfile import read_model_file
from kpcore.vk.reflect import reflect
from kpcore.vk.spirv import Decoration, Module, Op

SPIRV = ROOT / "kpcore" / "spirv"
# Kompute's own kernels and the copy run only in Python. No baked plan has subgroups or float16.
NEVER_BAKED = re.compile("^kompute/|^runtime/|subgroups|mixed|/pack")
NAMES = [path.relative_to(SPIRV).with_suffix("").as_posix() for path in SPIRV.rglob("*.spv")]
BAKEABLE = sorted(name for name in NAMES if not NEVER_BAKED.search(name))
NUM_WORKGROUPS = 24
CORE_CAPABILITIES = {(1,), (50,)}  # Shader and ImageQuery
INFINITIES = {0x7F800000, 0xFF800000}


def files_of(model, batch_size, skipped=None):
    content = saved(model)
    file = read_model_file(io.BytesIO(content))
    wanted = (request for request in requests(file, [batch_size]) if request["kind"] != skipped)
    return [bake(request, content) for request in wanted]


@pytest.fixture(scope="module")
def files():
    layers = nn.Conv2d(1, 32, 3), nn.Conv2d(32, 32, 4, stride=2), nn.MaxPool2d(5), nn.Flatten()
    return [
        bake({"kind": "builtin"}),
        *files_of(loaded(self_attention()), 2, "train"),
        *files_of(loaded(stylizing()), 2, "train"),
        *files_of(nn.Sequential(*layers, input_shape=(1, 14, 14)), 32),
        *files_of(nn.Sequential(nn.Embedding(5, 4), nn.GRU(4, 48), input_shape=3), 8, "predict"),
        *files_of(nn.mlp([64, 100, 64, 8], "gelu"), 4096),
        *files_of(rl.Policy(5, {"a": rl.Discrete(3), "b": rl.Continuous(2)}), 64),
        *files_of(loaded(tied(), weights="int4"), 8, "train"),
    ]


@pytest.fixture(scope="module")
def plans(files):
    return [plan for content in files for plan in Replay(content).plans.values()]


@pytest.fixture(scope="module")
def kernels(files, plans):
    """Each distinct module, as the addon hands it to Godot, with its kernel's name."""
    found = {d.spirv: d.kernel for p in plans for program in p.programs.values() for d in program}
    built_in = Baked.from_bytes(files[0], "")
    for name in (name for name in built_in.blobs if name.startswith("kernel/")):
        found[kernel_of(built_in, name)] = name.removeprefix("kernel/")
    return found


def build(name):
    kernel, _, variant = name.partition(".")
    return b"".join(frozen(Dispatch(kernel, variant, (), (), (1, 1, 1), {}).spirv, ()))


def faults(spirv):
    module, push = Module(spirv, ()), reflect(spirv, ()).push
    marks = [mark for own in module.decorations.values() for mark in own.items()]
    floats = {name for name, (op, _) in module.types.items() if op == Op.TYPE_FLOAT}
    real = {value for kind, _, value in module.declarations[Op.CONSTANT] if kind in floats}
    checks = {
        "gl_NumWorkGroups": (Decoration.BUILT_IN, NUM_WORKGROUPS) in marks,
        "a specialisation constant": any(mark == Decoration.SPEC_ID for mark, _ in marks)
        or any(module.declarations[op] for op in range(Op.SPEC_TRUE, Op.SPEC_OP + 1)),
        "push constants that are not whole 16 bytes": bool(push and push.size % 16),
        "an infinite constant": bool(real & INFINITIES),
        "more than SPIR-V 1.0": module.version != (1, 0)
        or not set(module.declarations[Op.CAPABILITY]) <= CORE_CAPABILITIES,
    }
    return [fault for fault, is_there in checks.items() if is_there]


def translate(spirv, tmp_path):
    require(
        shutil.which("spirv-cross"), "spirv-cross was not found: run `python tools/dev.py setup`"
    )
    (path := tmp_path / "kernel.spv").write_bytes(spirv)
    commands = [
        ["spirv-val", "--target-env", "vulkan1.0"],
        ["spirv-cross", "--msl", "--msl-version", "20100"],
        ["spirv-cross", "--hlsl", "--shader-model", "60"],
    ]
    for command in commands:
        done = subprocess.run([*command, path], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), command
        assert "unimplemented" not in done.stdout, command


@pytest.mark.parametrize("name", BAKEABLE)
def test_every_kernel_that_can_be_baked(name, tmp_path):
    assert faults(build(name)) == []
    translate(build(name), tmp_path)


def test_the_checks_catch_what_they_are_for():
    assert "gl_NumWorkGroups" in faults(build("kompute/multiply.float"))
    assert "push constants that are not whole 16 bytes" in faults(build("kompute/model_step"))
    assert "a specialisation constant" in faults((SPIRV / "network" / "map.spv").read_bytes())


@pytest.mark.slow
def test_the_kernels_as_they_are_baked(kernels, tmp_path):
    assert set(kernels.values()) == {name.partition(".")[0] for name in BAKEABLE}
    for spirv, name in kernels.items():
        assert faults(spirv) == [], name
        translate(spirv, tmp_path)


@pytest.mark.slow
def test_plans_keep_to_what_every_device_offers(plans):
    dispatches = [d for plan in plans for program in plan.programs.values() for d in program]
    assert max(size for plan in plans for size in plan.buffers.values()) <= 128 << 20
    assert max(len(dispatch.buffers) for dispatch in dispatches) <= 4
    assert max(max(dispatch.groups) for dispatch in dispatches) <= 65535
    # Godot 4.7 drops a dispatch unless it sends exactly the bytes that its kernel declares.
    for dispatch in {replace(d, constants=None, spans=()) for d in dispatches}:
        push = reflect(dispatch.spirv, ()).push
        assert 4 * len(dispatch.push) == (push.size if push else 0), dispatch.kernel


@pytest.mark.slow
def test_a_variant_states_what_it_needs_and_a_portable_plan_follows_it(files):
    for content in files[1:]:
        entries, plans = Baked.from_bytes(content, "").plans, Replay(content).plans
        for entry in entries:
            programs = plans[entry["key"]].programs.values()
            shaders = [reflect(d.spirv, ()) for program in programs for d in program]
            needs = entry["needs"]
            assert max(s.shared_bytes for s in shaders) <= max(needs["shared_bytes"], 16 << 10)
            assert max(s.local_size[0] for s in shaders) <= max(needs["invocations"], 128)
        last = {(entry["name"], *entry["sizes"].values()): entry["needs"] for entry in entries}
        assert not any(any(needs.values()) for needs in last.values())
    assert any(key.endswith("fused32") for content in files for key in Replay(content).plans)
