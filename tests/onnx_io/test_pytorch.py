"""Networks from both of PyTorch's exporters give what ONNX Runtime gives."""

import functools

import numpy as np
import pytest
from onnx_kit import assert_matches, assert_same, by_runtime, exported, loaded, normal
from support import reopened

import kpcore

torch = pytest.importorskip("torch")
models = pytest.importorskip("benchmarks.torch_models")
nn, functional = torch.nn, torch.nn.functional


class UNet(nn.Module):
    def __init__(self):
        super().__init__()

        def stage(given, width, norm):
            return nn.Sequential(nn.Conv2d(given, width, 3, padding=1), norm, nn.LeakyReLU(0.1))

        self.first = stage(3, 4, nn.BatchNorm2d(4))
        self.second = stage(4, 8, nn.GroupNorm(2, 8))
        self.bottom = stage(8, 8, nn.InstanceNorm2d(8, affine=True))
        self.rise = stage(16, 6, nn.BatchNorm2d(6))
        self.up, self.last = nn.ConvTranspose2d(6, 4, 2, 2), nn.Conv2d(8, 2, 1)

    def forward(self, x):
        a = self.first(x)
        b = self.second(functional.max_pool2d(a, 2))
        c = self.bottom(functional.avg_pool2d(b, 2))
        c = functional.interpolate(c, scale_factor=2, mode="bilinear")
        d = self.up(self.rise(torch.cat([b, c], 1)))
        return torch.sigmoid(self.last(torch.cat([a, d], 1)))


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.see, self.act = nn.Linear(7, 10), nn.Linear(12, 4)
        self.memory = nn.LSTM(10, 12, 2, batch_first=True)

    def forward(self, x, h, c):
        y, (h, c) = self.memory(torch.tanh(self.see(x)), (h, c))
        scores = self.act(y[:, -1])
        return functional.log_softmax(scores, 1), scores.argmax(1), h, c


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.mix = (
            nn.Embedding(11, 6),
            nn.Conv1d(6, 6, 3, padding=2, dilation=2, groups=3),
        )
        self.memory, self.last = nn.GRU(6, 5, bidirectional=True), nn.Linear(10, 3)

    def forward(self, x):
        mixed = functional.hardswish(self.mix(self.words(x).transpose(1, 2)))
        return self.last(self.memory(mixed.permute(2, 0, 1))[0].mean(0))


def encoder():
    return nn.Sequential(nn.TransformerEncoderLayer(16, 4, 24, activation="gelu", batch_first=True))


def words(rows):
    return np.random.default_rng(rows).integers(11, size=(rows, 4))


# How to make it, its inputs for some rows, and the axis of each one's rows.
NETWORKS = {
    "unet": (UNet, lambda rows: {"x": normal(rows, 3, 8, 12)}, [0]),
    "lstm": (
        Policy,
        lambda n: {"x": normal(n, 3, 7), "h0": normal(2, n, 12), "c0": normal(2, n, 12, seed=1)},
        [0, 1, 1],
    ),
    "gru": (Reader, lambda rows: {"x": words(rows)}, [0]),
    "encoder": (encoder, lambda rows: {"x": normal(rows, 5, 16)}, [0]),
}


@functools.cache
def content(kind, opset, rows=None):
    """From opset 18 on it takes the newer exporter. `rows` fixes the batch."""
    make, draw, axes = NETWORKS[kind]
    torch.manual_seed(0)
    inputs, options = draw(rows or 2), {"opset_version": opset}
    if not rows and opset >= 18:
        batch = torch.export.Dim("batch")
        options["dynamic_shapes"] = [{axis: batch} for axis in axes]
    elif not rows:
        options["dynamic_axes"] = {n: {at: "batch"} for n, at in zip(inputs, axes, strict=True)}
    given = [torch.from_numpy(array) for array in inputs.values()]
    return models.to_onnx(make().eval(), given, opset >= 18, input_names=list(inputs), **options)


@pytest.mark.parametrize("opset", [14, 17, 20, 23])
@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.slow(
    when=lambda kind, opset, device: opset != 17 and (kind, opset, device) != ("encoder", 23, "cpu")
)
def test_it_matches_at_any_batch_size(kind, opset, device, compilations):
    proto, draw = content(kind, opset), NETWORKS[kind][1]
    model = reopened(loaded(proto), device)
    for rows in (5, 7, 8, 6):
        assert_matches(proto, draw(rows), device, model=model)
    assert len(compilations) <= 1
    if device == "cpu":
        assert_matches(proto, draw(1), device, model=model)
        assert_same(by_runtime(exported(model), draw(3)), by_runtime(proto, draw(3)))


@pytest.mark.parametrize("rows", [None, 1])
@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.slow(when=lambda device: device == "vulkan")
def test_its_gradients_are_pytorchs(kind, rows, device):
    """One step of plain descent, from a file whose batch is free or is fixed at one."""
    make, draw, _ = NETWORKS[kind]
    model, inputs = loaded(content(kind, 17, rows), device), draw(6)
    targets, before = normal(6, *model.output_shape), model.get_weights()
    trainer = kpcore.nn.Trainer(model, "mse", kpcore.nn.SGD(1.0), batch_size=6)
    trainer.fit(inputs, targets)
    torch.manual_seed(0)
    network = make().eval()
    result = network(*map(torch.from_numpy, inputs.values()))
    loss = functional.mse_loss(result[0] if kind == "lstm" else result, torch.from_numpy(targets))
    loss.backward()
    assert trainer.loss_history_[0] == pytest.approx(loss.item(), rel=1e-4)
    # The exporter rearranges some weights, and stores equal ones once.
    alike = [
        (before[name] - model.get_weights()[name], weight.grad.numpy())
        for name, weight in network.named_parameters()
        if name in before and np.array_equal(before[name], weight.detach()) and weight.std() > 0
    ]
    assert len(alike) >= 2
    for step, slope in alike:
        np.testing.assert_allclose(step, slope, atol=2e-5)


def test_a_unet_takes_images_of_any_size(device):
    sizes = {"x": {0: "batch", 2: "height", 3: "width"}}
    options = {"input_names": ["x"], "dynamic_axes": sizes, "opset_version": 11}
    proto = models.to_onnx(UNet().eval(), [torch.zeros(1, 3, 8, 8)], **options)
    model = loaded(proto, device)
    for shape in [(1, 3, 8, 4), (3, 3, 12, 8)][device == "vulkan" :]:
        assert_matches(proto, {"x": normal(*shape)}, device, model=model)
    assert model.predict(normal(*shape)).shape == (3, 2, 12, 8)


def test_resnet_18(device, full):
    side = 224 if full else 48
    x = normal(1, 3, side, side)
    options = {"input_names": ["x"], "do_constant_folding": False}
    proto = models.to_onnx(models.resnet18(), [torch.from_numpy(x)], **options)
    assert b"BatchNormalization" in proto
    model = assert_matches(proto, {"x": x}, device)
    assert "BatchNormalization" not in repr(model)
