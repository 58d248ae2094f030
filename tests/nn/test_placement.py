"""Networks that are too large for one device's budget."""

import os
from pathlib import Path

import numpy as np
import pytest
from support import run_python

import kpcore
from kpcore import nn
from kpcore.errors import OutOfMemoryError

ROWS = np.random.default_rng(0).normal(size=(40, 256)).astype(np.float32)
LAYERS = [f"linear_{number}.weight" for number in range(1, 7)]


def residual(device):
    """Six layers of a quarter of a MiB, and a shortcut that crosses every cut."""
    layers = [nn.Linear(256, 256) for _ in LAYERS]

    def forward(x):
        y = shortcut = layers[0](x)
        for layer in layers[1:]:
            y = layer(nn.Tanh()(y))
        return y + shortcut + x

    return nn.Model(forward, 256, device=device)


def spread(budgets):
    model = residual(budgets)
    np.testing.assert_allclose(model.predict(ROWS), residual("cpu").predict(ROWS), atol=1e-5)
    return [model.placement_[name] for name in LAYERS], model


def test_what_does_not_fit_the_budget_goes_to_the_cpu():
    places, model = spread({"vulkan": 0.65})
    assert places == [model.device_] * 2 + ["cpu"] * 4
    assert model.device_reason_.startswith(f"{model.device_} and then cpu, because")


def test_a_budget_too_small_for_any_layer_leaves_them_all_to_the_cpu():
    assert spread({"vulkan": 0.001})[0] == ["cpu"] * 6


def test_a_network_that_fits_with_fewer_rows_in_a_pass_stays_on_the_gpu():
    places, model = spread({"vulkan": 1.65})
    assert places == [model.device_] * 6


def test_a_network_spreads_over_two_devices_and_then_the_cpu(tmp_path):
    named = os.environ.get("VK_DRIVER_FILES")
    driver = Path(named) if named else next(Path("/usr/share/vulkan/icd.d").glob("lvp*"), None)
    if driver is None or not driver.is_file():
        pytest.skip("needs one driver's manifest, to list it twice")
    # A driver that is listed twice offers its device twice.
    twin = tmp_path / "twin.json"
    twin.write_text(driver.read_text())
    script = (
        "import sys; sys.path[:0] = ['tests', 'tests/nn']; from test_placement import *;"
        "print(*spread({'vulkan:1': 0.65, 'vulkan:0': 0.9})[0])"
    )
    done = run_python("-c", script, VK_DRIVER_FILES=f"{driver}{os.pathsep}{twin}")
    assert done.stdout.split() == ["vulkan:1"] * 2 + ["vulkan:0"] * 3 + ["cpu"], done.stderr
    assert "validation" not in done.stderr


def test_one_device_takes_several_buffers(restrict):
    restrict(buffer_bytes=700_000)
    places, model = spread("vulkan")
    assert places == [model.device_] * 6


def test_a_named_device_is_refused_rather_than_swapped(restrict):
    restrict(buffer_bytes=100_000)
    with pytest.raises(OutOfMemoryError, match='Use device="auto"'):
        residual("vulkan").predict(ROWS)


def test_training_keeps_to_the_first_budget():
    model = residual({"vulkan": 1})
    with pytest.raises(OutOfMemoryError):
        nn.Trainer(model, "mse").fit(ROWS, ROWS)


@pytest.mark.parametrize(
    ("budgets", "message"),
    [({"cpu": 1}, "name GPUs only"), ({"vulkan": 0}, "in MiB"), ({"vulkan:99": 1}, "no device")],
)
def test_a_bad_budget_is_refused(budgets, message):
    with pytest.raises(kpcore.KomputeError, match=message):
        residual(budgets)
