import re

import onnx_operators
from support import samples

import kpcore


def test_the_operator_table_is_current():
    page = onnx_operators.page()
    assert onnx_operators.PAGE.read_text() == page, "Run python tools/onnx_operators.py"
    assert len(re.findall(r"^\| \w+ \|", page, re.MULTILINE)) > 100


def test_the_manuals_python_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(samples("onnx.md", "python")), {})
    before, after = kpcore.load("policy.kpmodel"), kpcore.onnx.load("tuned.onnx")
    changed = [n for n, x in after.get_weights().items() if (x != before.get_weights()[n]).any()]
    assert changed == ["linear_2.weight", "linear_2.bias"]
