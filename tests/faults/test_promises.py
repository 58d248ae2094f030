"""Public names and stored formats cannot change unseen."""

import difflib
import re

import public_names
from support import FIXTURES, ROOT

from kpcore import modelfile
from kpcore.bake import file as baked
from kpcore.bake.project import _BAKERS
from kpcore.linear import storage as linear
from kpcore.nn import storage as networks
from kpcore.rl import storage as policies

FIRST_PLAN_VERSIONS = {"carry": 4, "text": 4}


def test_the_public_names_and_signatures_are_those_listed():
    listed, found = public_names.LISTING.read_text("utf-8"), public_names.listing()
    changes = difflib.unified_diff(listed.splitlines(), found.splitlines(), n=0, lineterm="")
    assert not "\n".join(line for line in changes if not line.startswith("@@")), (
        "A line that goes breaks users. If every change is meant: python tools/public_names.py"
    )


def test_each_format_has_a_fixture_of_every_version():
    kinds = (linear.KIND, networks.KIND, policies.KIND)
    for version in range(1, modelfile.VERSION + 1):
        files = list(map(modelfile.read_model_file, FIXTURES.glob(f"*-v{version}.kpmodel")))
        found = {(f.model["kind"], "trainer" in f.model, f.graph.get("dialect")) for f in files}
        assert found >= {(kind, False, None) for kind in kinds}
        assert found >= {(networks.KIND, True, None), (networks.KIND, False, "onnx")}
        assert list(FIXTURES.glob(f"*-v{version}.kpdata"))
    for version in range(1, baked.VERSION + 1):
        files = [path.read_bytes() for path in FIXTURES.glob(f"*-v{version}.kpplan")]
        requests = [baked.Baked.from_bytes(one, "", any_version=True).request for one in files]
        known = {kind for kind in _BAKERS if FIRST_PLAN_VERSIONS.get(kind, 1) <= version}
        assert {request["kind"] for request in requests} == known


def test_godot_and_python_agree_on_the_versions():
    for script, version in [
        ("files/files.gd", modelfile.VERSION),
        ("executors/baked/plan_file.gd", baked.VERSION),
    ]:
        text = (ROOT / "addons" / "kompute" / script).read_text("utf-8")
        assert re.findall(r'const VERSION := "?(\d+)', text) == [str(version)]
