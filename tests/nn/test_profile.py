import io

import numpy as np
import pytest
from nn.kit import X, Y, flat, small

from kpcore import nn, onnx
from kpcore.errors import DivergenceError, InputError


def works(profile):
    return [item.work for item in profile.kernels]


def test_a_prediction_lists_its_kernels_with_their_work():
    model = small("auto")
    profile = model.profile(X)
    assert (profile.rows, model.device_) == (64, "cpu")
    assert any("tanh" in work or "2 of them products" in work for work in works(profile))
    assert all(item.microseconds > 0 and item.workgroups > 0 for item in profile.kernels)
    heading, _, *lines = str(profile).splitlines()
    assert f"for 64 rows on {profile.device}" in heading
    assert all(line.endswith(work) for line, work in zip(lines, works(profile), strict=True))


def test_an_imported_model_takes_its_inputs_by_name():
    onnx.export(small("cpu"), content := io.BytesIO())
    model = onnx.load(io.BytesIO(content.getvalue()))
    found = works(model.profile({model.inputs[0].name: X}))
    assert found
    assert all(found)


def test_profiling_a_step_changes_nothing_even_at_a_rate_that_would_diverge():
    model = small("vulkan")
    before, trainer = flat(model), nn.Trainer(model, "mse", nn.SGD(1e30), 16, normalize=True)
    kernels = [item.kernel for item in trainer.profile(X, Y).kernels]
    assert (kernels[0], kernels[-1]) == ("batch", "update")
    np.testing.assert_array_equal(flat(model), before)
    np.testing.assert_allclose(model.predict(X), small("cpu").predict(X), atol=1e-5)
    assert not len(trainer.loss_history_)


def test_what_cannot_be_profiled_is_refused():
    with pytest.raises(InputError, match='device is "cpu"'):
        small("cpu").profile(X)
    with pytest.raises(InputError, match='device is "cpu"'):
        nn.Trainer(small("auto"), "mse", device="cpu").profile(X, Y)
    with pytest.raises(InputError, match="shape"):
        small("auto").profile(Y)
    model = small("vulkan")
    model.set_weights({"linear_2.weight": np.full((8, 3), 9e17), "linear_1.bias": [9.0] * 8})
    with pytest.raises(DivergenceError):
        nn.Trainer(model, "mse", nn.SGD(), 16).profile(X, Y)
