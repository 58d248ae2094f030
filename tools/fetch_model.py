"""Fetches the shopkeeper demo's language model and its tokenizer from Hugging Face, by name.

The model is all-MiniLM-L6-v2 by Sentence Transformers, under the Apache License 2.0.
"""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FILES = ("onnx/model_quantized.onnx", "tokenizer.json")
FOLDER = Path(__file__).parents[1] / "godot_demo" / "shopkeeper" / "minilm"


def fetch(folder: Path) -> None:
    """It writes nothing unless all the files could be had."""
    cached = [Path(hf_hub_download(REPOSITORY, name)) for name in FILES]
    folder.mkdir(exist_ok=True)
    for path in cached:
        shutil.copyfile(path, folder / path.name)


if __name__ == "__main__":
    try:
        fetch(FOLDER)
    except OSError as error:
        sys.exit(f"error: {REPOSITORY} could not be fetched. {error}")
    print(f"{REPOSITORY} is in {FOLDER}")
