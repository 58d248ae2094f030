"""Published models, fetched by name and kept outside the repository. The tests use them too."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from kpcore.graph.value import Array

MINILM = "Xenova/all-MiniLM-L6-v2"
DISTILGPT2 = "distilbert/distilgpt2"
EXPORTS = Path(__file__).resolve().parents[1] / ".cache" / "models"


def fetched(repository: str, name: str) -> str:
    """The file's path."""
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(repository, name))


def sentences(rows: int, length: int) -> dict[str, Array]:
    """MiniLM's inputs, with random tokens. Each row is one token shorter than the one before."""
    ids = np.random.default_rng(length).integers(1000, 9000, (rows, length))
    mask = np.arange(length) < length - np.arange(rows)[:, None]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids}


def exported_with_cache(repository: str) -> Path:
    """A language model as an ONNX file, with the inputs and outputs that Optimum gives it."""
    path = EXPORTS / f"{repository.split('/')[1]}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        _export(repository, partial)
        partial.rename(path)
    return path


def _export(repository: str, path: Path) -> None:
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(
        repository, dtype=torch.float32, attn_implementation="eager"
    )

    class Flat(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(
            self, input_ids: Any, attention_mask: Any, position_ids: Any, *past: Any
        ) -> Any:
            cache = transformers.DynamicCache()
            for layer, pair in enumerate(zip(past[::2], past[1::2], strict=True)):
                cache.update(*pair, layer)
            given = {"attention_mask": attention_mask, "position_ids": position_ids}
            found = self.model(input_ids, past_key_values=cache, use_cache=True, **given)
            return found.logits, *(x for own in cache.layers for x in (own.keys, own.values))

    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    shape = 2, heads, 5, config.hidden_size // config.num_attention_heads
    parts = [f"{n}.{kind}" for n in range(config.num_hidden_layers) for kind in ("key", "value")]
    inputs = {
        "input_ids": (torch.ones(2, 3, dtype=torch.int64), {1: "sequence_length"}),
        "attention_mask": (torch.ones(2, 8, dtype=torch.int64), {1: "total_sequence_length"}),
        "position_ids": (torch.arange(5, 8).repeat(2, 1), {1: "sequence_length"}),
    }
    for part in parts:
        inputs[f"past_key_values.{part}"] = torch.zeros(shape), {2: "past_sequence_length"}
    outputs = {"logits": {1: "sequence_length"}}
    outputs |= {f"present.{part}": {2: "total_sequence_length"} for part in parts}
    axes = {name: own for name, (_, own) in inputs.items()} | outputs
    torch.onnx.export(
        Flat().eval(),
        tuple(example for example, _ in inputs.values()),
        path,
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes={name: {0: "batch_size", **own} for name, own in axes.items()},
        opset_version=17,
        dynamo=False,
    )
