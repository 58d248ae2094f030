"""ResNet-18 in plain torch.nn, and PyTorch's way to ONNX."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

IMAGE = (1, 3, 224, 224)


class _Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, given: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            normalized(given, width, 3, stride), nn.ReLU(), normalized(width, width, 3, 1)
        )
        self.skip = nn.Identity() if stride == 1 else normalized(given, width, 1, stride)

    def forward(self, x: Any) -> Any:
        return torch.relu(self.body(x) + self.skip(x))


def normalized(given: int, width: int, size: int, stride: int, groups: int = 1) -> Any:
    convolution = nn.Conv2d(given, width, size, stride, size // 2, groups=groups, bias=False)
    nn.init.kaiming_normal_(convolution.weight)
    norm = nn.BatchNorm2d(width)
    for vector, middle in ((norm.weight, 1), (norm.running_var, 1.5), (norm.running_mean, 0)):
        nn.init.uniform_(vector, middle - 0.3, middle + 0.3)
    nn.init.uniform_(norm.bias, -0.3, 0.3)
    return nn.Sequential(convolution, norm)


def resnet18() -> Any:
    """With seeded random weights and statistics."""
    torch.manual_seed(0)
    layers = [normalized(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    for given, width in ((64, 64), (64, 128), (128, 256), (256, 512)):
        layers += [_Residual(given, width, width // given), _Residual(width, width, 1)]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    return nn.Sequential(*layers, *head).eval()


def fold_norms(network: Any) -> Any:
    """Put each batch normalisation into its convolution, as an exporter does."""
    for pair in list(network.modules()):
        if isinstance(pair, nn.Sequential) and isinstance(pair[-1], nn.BatchNorm2d):
            pair[0], pair[1] = nn.utils.fuse_conv_bn_eval(*pair), nn.Identity()
    return network


def to_onnx(network: Any, inputs: Sequence[Any], dynamo: bool = False, **options: Any) -> bytes:
    """`dynamo` picks PyTorch's newer exporter."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if dynamo:
            program = torch.onnx.export(network, tuple(inputs), verbose=False, **options)
            return bytes(program.model_proto.SerializeToString())
        torch.onnx.export(network, tuple(inputs), file := io.BytesIO(), dynamo=False, **options)
    return file.getvalue()


def resnet18_onnx() -> bytes:
    """Its input is "x", of shape IMAGE, and its output "y"."""
    return to_onnx(resnet18(), [torch.zeros(IMAGE)], input_names=["x"], output_names=["y"])
