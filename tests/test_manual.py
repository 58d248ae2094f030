"""The Python samples of the README and of the first page of the manual."""

import numpy as np
from support import samples


def test_the_readmes_network_learns_exclusive_or(capsys):
    exec(*samples("../README.md", "python"), {})
    assert capsys.readouterr().out.startswith("[0 1 1 0] ")


def test_a_model_is_fitted_saved_and_fitted_in_slices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, drawn = np.random.default_rng(0).normal(size=(200, 3)), []
    names = {"rows": rows, "labels": rows[:, 0] > 0, "draw_frame": lambda *news: drawn.append(news)}
    exec("\n".join(samples("python.md", "python")), names)
    assert drawn
    assert names["model"].score(rows, names["labels"]) > 0.95
