import json
import shutil
import subprocess
from os import environ

import build_shaders
import numpy as np
import pytest

from kpcore.compiler.linking import instructions

BUILDS = list(build_shaders.builds())
OP_DECORATE, OP_TYPE_POINTER, ARRAY_STRIDE, WORKGROUP = 71, 32, 6, 4


def test_the_committed_spirv_was_built_from_todays_sources():
    recorded = json.loads(build_shaders.DIGESTS.read_text())
    assert recorded == {build.name: build.digest() for build in BUILDS}, (
        "Run `python tools/build_shaders.py`."
    )
    assert set(build_shaders.SPIRV.rglob("*.spv")) == {build.output for build in BUILDS}


@pytest.mark.skipif(not (shutil.which("spirv-val") or environ.get("CI")), reason="needs spirv-val")
@pytest.mark.parametrize("build", BUILDS, ids=lambda build: build.name)
def test_each_kernel_is_valid_for_vulkan_1_1(build):
    command = [*build.tool("spirv-val"), "--target-env", "vulkan1.1", build.output]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr


@pytest.mark.parametrize("build", BUILDS, ids=lambda build: build.name)
def test_no_shared_array_has_a_buffers_stride(build):
    """glslang 12 lets this through and so does the spirv-val of its day, but it is invalid."""
    strided, shared = set(), set()
    for head, *operands in instructions(np.fromfile(build.output, "<u4").tolist()):
        if head & 0xFFFF == OP_DECORATE and operands[1] == ARRAY_STRIDE:
            strided.add(operands[0])
        if head & 0xFFFF == OP_TYPE_POINTER and operands[1] == WORKGROUP:
            shared.add(operands[2])
    assert strided
    assert not strided & shared
