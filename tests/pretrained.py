"""Published models for the tests, which are skipped if one cannot be had."""

import pytest

from benchmarks import downloads

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def fetched(repository, name):
    pytest.importorskip("huggingface_hub")
    try:
        return downloads.fetched(repository, name)
    except OSError as error:
        pytest.skip(f"{repository} could not be fetched: {error}")


def exported_with_cache(repository):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    fetched(repository, "model.safetensors")
    return downloads.exported_with_cache(repository)
