"""The shapes of four published models in plain torch.nn, with seeded random weights."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn
from torch.nn import functional

from benchmarks.torch_models import normalized


class Attention(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int, is_joined: bool) -> None:
        """GPT-2 makes its queries, keys and values in one product, and BERT in three."""
        super().__init__()
        self.heads, self.out = heads, nn.Linear(width, width)
        count = 1 if is_joined else 3
        self.parts = nn.ModuleList(nn.Linear(width, 3 * width // count) for _ in range(count))

    def split(self, x: Any) -> list[Any]:
        """Queries, keys and values, each (rows, heads, tokens, a head's width)."""
        parts = [part(x) for part in self.parts]
        parts = parts if parts[1:] else parts[0].chunk(3, -1)
        return [part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts]

    def forward(self, query: Any, key: Any, value: Any, mask: Any) -> Any:
        mixed = functional.scaled_dot_product_attention(query, key, value, mask)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int, is_gpt: bool) -> None:
        super().__init__()
        self.attention = Attention(width, heads, is_gpt)
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)
        bend = nn.GELU("tanh" if is_gpt else "none")
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), bend, nn.Linear(4 * width, width))


class SentenceEncoder(nn.Module):  # type: ignore[misc]
    """all-MiniLM-L6-v2."""

    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(30522, width), nn.Embedding(512, width)
        self.norm = nn.LayerNorm(width)
        self.blocks = nn.ModuleList(Block(width, 12, is_gpt=False) for _ in range(6))

    def forward(self, ids: Any, mask: Any) -> Any:
        x = self.norm(self.words(ids) + self.places.weight[: ids.shape[1]])
        hidden = (1 - mask[:, None, None].to(x.dtype)) * -1e4
        for block in self.blocks:
            x = block.first(x + block.attention(*block.attention.split(x), hidden))
            x = block.second(x + block.mlp(x))
        return x


class LanguageModel(nn.Module):  # type: ignore[misc]
    """GPT-2, for one new token. Its output layer is its embedding."""

    def __init__(self, layers: int = 12) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(50257, 768), nn.Embedding(1024, 768)
        for table in (self.words, self.places):
            nn.init.normal_(table.weight, std=0.05)
        self.blocks = nn.ModuleList(Block(768, 12, is_gpt=True) for _ in range(layers))
        self.norm = nn.LayerNorm(768)

    def forward(self, ids: Any, *past: Any) -> tuple[Any, ...]:
        """The logits, and each layer's keys and values with the new token's added."""
        first, present = past[0].shape[2], []
        x = self.words(ids) + self.places.weight[first : first + 1]
        for block, keys, values in zip(self.blocks, past[::2], past[1::2], strict=True):
            query, key, value = block.attention.split(block.first(x))
            present += [torch.cat([keys, key], 2), torch.cat([values, value], 2)]
            x = self._rest(block, x, query, *present[-2:])
        return functional.linear(self.norm(x), self.words.weight), *present

    def in_place(self, ids: Any, *cache: Any) -> Any:
        """The logits, from a cache whose last place is for the new token. It copies nothing."""
        x = self.words(ids) + self.places.weight[cache[0].shape[2] - 1]
        for block, keys, values in zip(self.blocks, cache[::2], cache[1::2], strict=True):
            query, keys[:, :, -1:], values[:, :, -1:] = block.attention.split(block.first(x))
            x = self._rest(block, x, query, keys, values)
        return functional.linear(self.norm(x), self.words.weight)

    @staticmethod
    def _rest(block: Any, x: Any, query: Any, keys: Any, values: Any) -> Any:
        x = x + block.attention(query, keys, values, None)
        return x + block.mlp(block.second(x))


class Residual(nn.Sequential):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return x + super().forward(x)


def style_transfer(width: int = 128) -> Any:
    """The network of Johnson, Alahi and Fei-Fei (2016), with instance normalisation."""

    def layer(given: int, made: int, size: int, stride: int = 1) -> list[Any]:
        convolution = nn.Conv2d(given, made, size, stride)
        norm = nn.InstanceNorm2d(made, affine=True)
        return [nn.ReflectionPad2d(size // 2), convolution, norm, nn.ReLU()]

    narrow, middle = width // 4, width // 2
    layers = [*layer(3, narrow, 9), *layer(narrow, middle, 3, 2), *layer(middle, width, 3, 2)]
    layers += [Residual(*layer(width, width, 3), *layer(width, width, 3)[:-1]) for _ in range(5)]
    for given, made in ((width, middle), (middle, narrow)):
        layers += [nn.Upsample(scale_factor=2), *layer(given, made, 3)]
    return nn.Sequential(*layers, *layer(narrow, 3, 9)[:2])


class SqueezeExcite(nn.Sequential):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        narrow = -(-width // 32) * 8
        squeeze, excite = nn.Conv2d(width, narrow, 1), nn.Conv2d(narrow, width, 1)
        super().__init__(nn.AdaptiveAvgPool2d(1), squeeze, nn.ReLU(), excite, nn.Hardsigmoid())

    def forward(self, x: Any) -> Any:
        return x * super().forward(x)


def mobilenet_v3_small() -> Any:
    given, layers = 16, [normalized(3, 16, 3, 2), nn.Hardswish()]
    early = (3, 16, 16, 2), (3, 72, 24, 2), (3, 88, 24, 1)
    middle = (5, 96, 40, 2), (5, 240, 40, 1), (5, 240, 40, 1), (5, 120, 48, 1), (5, 144, 48, 1)
    late = (5, 288, 96, 2), (5, 576, 96, 1), (5, 576, 96, 1)
    for size, wide, made, stride in (*early, *middle, *late):
        bend = nn.ReLU if size == 3 else nn.Hardswish
        block = [normalized(given, wide, 1, 1), bend()] * (wide > given)
        block += [normalized(wide, wide, size, stride, wide), bend()]
        block += [SqueezeExcite(wide)] * (made != 24) + [normalized(wide, made, 1, 1)]
        layers.append((Residual if stride == 1 and given == made else nn.Sequential)(*block))
        given = made
    layers += [normalized(given, 576, 1, 1), nn.Hardswish(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(576, 1024), nn.Hardswish(), nn.Linear(1024, 1000))


def mobilenet_v2(scale: float = 1.0) -> Any:
    def block(given: int, made: int, stride: int, times: int) -> Any:
        wide = given * times
        layers = [normalized(given, wide, 1, 1), nn.ReLU6()] * (times > 1)
        layers += [
            normalized(wide, wide, 3, stride, wide),
            nn.ReLU6(),
            normalized(wide, made, 1, 1),
        ]
        return (Residual if stride == 1 and given == made else nn.Sequential)(*layers)

    given = round(32 * scale)
    layers = [normalized(3, given, 3, 2), nn.ReLU6()]
    stages = (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)
    for times, width, count, stride in (*stages, (6, 160, 3, 2), (6, 320, 1, 1)):
        for index in range(count):
            layers.append(block(given, made := round(width * scale), 1 if index else stride, times))
            given = made
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)
    return nn.Sequential(*layers, normalized(given, 1280, 1, 1), nn.ReLU6(), *head)
