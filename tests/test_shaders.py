import json
import shutil
import subprocess
from os import environ

import build_shaders
import pytest

BUILDS = list(build_shaders.builds())


def test_the_committed_spirv_was_built_from_todays_sources():
    recorded = json.loads(build_shaders.DIGESTS.read_text())
    assert recorded == {build.name: build.digest() for build in BUILDS}, (
        "Run `python tools/build_shaders.py`."
    )
    assert set(build_shaders.SPIRV.rglob("*.spv")) == {build.output for build in BUILDS}


@pytest.mark.skipif(not (shutil.which("spirv-val") or environ.get("CI")), reason="needs spirv-val")
@pytest.mark.parametrize("build", BUILDS, ids=lambda build: build.name)
def test_each_kernel_is_valid_for_vulkan_1_1(build):
    command = ["spirv-val", "--target-env", "vulkan1.1", build.output]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
