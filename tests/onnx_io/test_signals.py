"""Fourier transforms, GridSample and NonMaxSuppression, beyond ONNX's own small cases."""

import itertools

import numpy as np
import pytest
from onnx_kit import assert_matches, assert_same, loaded, model_of, normal

from kpcore.errors import InputError


@pytest.mark.parametrize(("size", "parts"), [(100, 2), (4096, 1)])
def test_a_spectrogram(size, parts, slow_device):
    text = f"""(float[n, t, {parts}] x) => (float[n, frames, bins, 2] y) <int64 step = {{160}}> {{
        y = STFT<onesided = {2 - parts}>(x, step, window)
    }}"""
    window, x = np.float32(np.hanning(size)), normal(2, 4500, parts)
    model = loaded(model_of(text, window=window), slow_device)
    signal = x @ np.array([1, 1j][:parts])
    frames = np.stack([signal[:, at : at + size] for at in range(0, 4501 - size, 160)], 1)
    wanted = np.fft.fft(frames * window)[..., : size // 2 + 1 if parts == 1 else size]
    assert_same(model.run({"x": x}), {"y": np.float32(np.stack([wanted.real, wanted.imag], -1))})
    assert model.device_.startswith("cpu" if size == 4096 else slow_device)
    assert model.get_weights() == {}
    with pytest.raises(InputError, match="must fit the signal"):
        model.run({"x": x[:, :20]})


@pytest.mark.parametrize(("inverse", "length"), [(0, 5), (0, 16), (1, 12)])
def test_a_transform_that_cuts_or_pads_its_signal(inverse, length):
    text = f"""(float[n, 9, 3, 2] x) => (float[n, {length}, 3, 2] y) {{
        y = DFT<inverse = {inverse}>(x, length)
    }}"""
    assert_matches(model_of(text, length=np.int64(length)), {"x": normal(4, 9, 3, 2)}, "cpu")


def sampler(rank, mode, padding="zeros", corners=0):
    sides = ", ".join("abc"[:rank])
    return model_of(
        f"""(float[n, 3, {sides}] x, float[n, {sides.upper()}, {rank}] grid)
            => (float[n, 3, {sides.upper()}] y) {{
            y = GridSample<mode = "{mode}", padding_mode = "{padding}", align_corners = {corners}>(
                x, grid)
        }}""",
        opset=20,
    )


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_sampling_inside_and_far_outside_an_image(mode):
    images = {"x": normal(2, 3, 5, 7), "grid": normal(2, 9, 8, 2) * 2}
    volumes = {"x": normal(2, 3, 4, 2, 5), "grid": normal(2, 3, 4, 5, 3) * 2}
    for padding, corners in itertools.product(["zeros", "border", "reflection"], [0, 1]):
        assert_matches(sampler(2, mode, padding, corners), images, "cpu")
        if mode != "cubic":
            assert_matches(sampler(3, mode, padding, corners), volumes, "cpu")


def test_a_point_at_infinity_or_nowhere_spoils_no_other(slow_device):
    grid = np.float32([[[[0, 0], [np.inf, 0], [np.nan, 0], [-1e30, 1e30]]]])
    model = loaded(sampler(2, "linear"), slow_device)
    y = model.run({"x": np.full((1, 3, 4, 4), 2), "grid": grid})["y"]
    assert y[0, 0, 0, [0, 1, 3]].tolist() == [2, 0, 0]
    assert model.device_.startswith(slow_device)


@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_among_many_boxes(centred):
    text = f"""(float[n, b, 4] boxes, float[n, 3, b] scores) => (int64[k, 3] y)
        <int64[1] most = {{40}}, float[1] overlap = {{0.2}}, float[1] least = {{-0.5}}> {{
        y = NonMaxSuppression<center_point_box = {centred}>(boxes, scores, most, overlap, least)
    }}"""
    boxes = np.abs(normal(2, 200, 4))
    assert_matches(model_of(text), {"boxes": boxes, "scores": normal(2, 3, 200).round(1)}, "cpu")
    assert_matches(
        model_of(text), {"boxes": boxes, "scores": np.float32(normal(2, 3, 200) - 9)}, "cpu"
    )


def test_suppression_has_a_limit(monkeypatch):
    monkeypatch.setattr("kpcore.onnx.operators.boxes.MOST_COMPARED", 1000)
    text = """(float[1, b, 4] boxes, float[1, 1, b] scores) => (int64[k, 3] y)
        <int64[1] most = {999}> { y = NonMaxSuppression(boxes, scores, most) }"""
    with pytest.raises(InputError, match="pairs of boxes to compare, beyond the limit"):
        loaded(model_of(text)).run({"boxes": np.zeros((1, 99, 4)), "scores": np.ones((1, 1, 99))})
