"""A software driver's time to compile a kernel follows the size of the code that it makes."""

import pytest
from support import run_python

from kpcore.runtime import backends

FIT = """
import sys, numpy as np, kpcore
features, classes = map(int, sys.argv[1:])
x = np.random.default_rng(0).normal(size=(50, features))
kpcore.LogisticRegression("gd", iterations=2, device="vulkan").fit(x, np.arange(50) % classes)
"""


def test_more_features_or_classes_make_little_more_code(tmp_path):
    if "llvmpipe" not in next(iter(backends.vulkan_devices().values())).name:
        pytest.skip("It reads the cache of Mesa's software driver.")
    sizes = []
    for features, classes in [(4, 2), (32, 10), (500, 2)]:
        folder = tmp_path / str(features)
        caches = {"MESA_SHADER_CACHE_DIR": str(folder), "KPCORE_CACHE": str(tmp_path / "own")}
        run = run_python("-c", FIT, features, classes, KPCORE_VALIDATE="0", **caches)
        assert run.returncode == 0, run.stderr
        entries = list(folder.glob("mesa_shader_cache/*/*"))
        if not entries:
            pytest.skip("This Mesa does not keep a file for each kernel.")
        sizes.append(max(entry.stat().st_size for entry in entries))
    assert max(sizes) < 1.7 * sizes[0]
