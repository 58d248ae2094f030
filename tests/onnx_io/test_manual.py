import re

import onnx_operators

from kpcore.onnx.operators.table import CONVERTERS


def test_the_operator_page_is_current():
    page = onnx_operators.page()
    assert onnx_operators.PAGE.read_text() == page, "Run python tools/onnx_operators.py"
    missing = CONVERTERS.keys() - set(re.findall(r"[\w.]*\w", page))
    assert all(name.startswith("kpcore.") for name in missing)
