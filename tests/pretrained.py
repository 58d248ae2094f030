"""Published models for the tests. They are fetched by name, and kept outside the repository."""

import os

import numpy as np
import pytest
from devkit.shell import CACHE

MINILM = "Xenova/all-MiniLM-L6-v2"
DISTILGPT2 = "distilbert/distilgpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def fetched(repository, name):
    """The file's path. The test is skipped if it cannot be had."""
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download(repository, name)
    except OSError as error:
        pytest.skip(f"{repository} could not be fetched: {error}")


def sentences(rows, length):
    """MiniLM's inputs, with random tokens. Each row is one token shorter than the one before."""
    ids = np.random.default_rng(length).integers(1000, 9000, (rows, length))
    mask = np.arange(length) < length - np.arange(rows)[:, None]
    return {"input_ids": ids, "attention_mask": np.int64(mask), "token_type_ids": 0 * ids}


def exported_with_cache(repository):
    """A language model as an ONNX file, with the inputs and outputs that Optimum gives it."""
    path = CACHE / "models" / f"{repository.split('/')[1]}.onnx"
    if not path.exists():
        fetched(repository, "model.safetensors")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        _export(repository, partial)
        partial.rename(path)
    return path


def _export(repository, path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = transformers.AutoModelForCausalLM.from_pretrained(
        repository, dtype=torch.float32, attn_implementation="eager"
    )

    class Flat(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, input_ids, attention_mask, position_ids, *past):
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
