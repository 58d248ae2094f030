"""KomputeText in a running game, against ONNX Runtime and Hugging Face's tokenizers."""

import json
import shutil

import numpy as np
import onnx
import pretrained
import pytest
import text_models
from godot import harness, tokenizer_files
from godot.exporting import export, play, screen
from godot.harness import Project
from godot.renderer import ON_SCREEN, without_python
from onnx_kit import loaded
from tokenizers import Tokenizer

import kpcore
from benchmarks.downloads import DISTILGPT2, MINILM
from kpcore import nn

SENTENCES = ["Hello, world!", "Crème brûlée 我想 👍🏽 or 1234567 coins", "a", "I don't think so."]
PROMPT = "Hello, world! I don't think we've met; it's $12.50 or 1234567 coins."
SCENE = """[gd_scene format=3]
[ext_resource type="Script" path="res://addons/kompute/nodes/text.gd" id="1"]
[ext_resource type="Resource" path="res://decoder.kpmodel" id="2"]
[node name="Writer" type="Node"]
script = ExtResource("1")
model = ExtResource("2")
"""


def save(folder, name, proto, **bounds):
    loaded(proto, max_lengths=bounds).save(folder / f"{name}.kpmodel")


@pytest.fixture(scope="module")
def game(godot, tmp_path_factory):
    """A project with tiny models, their tokenizers, and what they should give."""
    project = Project(godot, tmp_path_factory.mktemp("text") / "game")
    folder, kinds = project.folder, tokenizer_files.every_kind()
    for name, kind in {"encoder": "minilm", "decoder": "gpt2"}.items():
        (folder / f"{name}_tokenizer.json").write_text(json.dumps(kinds[kind]))
    words, pieces = (
        tokenizer_files.reference(folder / f"{name}_tokenizer.json")
        for name in ("encoder", "decoder")
    )
    size, every = pieces.get_vocab_size(), pieces.get_vocab()
    # The decoder never ends by itself, and writes only whole characters.
    plain = [index for token, index in every.items() if token.isascii() and token.isalnum()]
    decoder = text_models.decoder(size, favouring(plain, size))
    encoder = text_models.encoder(words.get_vocab_size())
    save(folder, "encoder", encoder, length=16, batch=2)
    save(folder, "decoder", decoder, past=48)
    save(folder, "short", decoder, past=16)
    # These are used only on the CPU.
    save(folder, "ending", text_models.decoder(size, favouring([every["<|end|>"]], size)))
    save(folder, "bytes", text_models.decoder(size, favouring([every[it] for it in "Ã©"], size)))
    save(folder, "broken", text_models.decoder(size, np.full(size, np.nan)))
    save(folder, "larger", text_models.decoder(size + 2000))
    nn.mlp([2, 2]).save(folder / "layers.kpmodel")
    ids = pieces.encode(PROMPT * 2).ids[:35]
    prompt = pieces.decode(ids)
    assert pieces.encode(prompt).ids == ids
    texts = [words.decode(words.encode(text).ids[:12]) for text in SENTENCES]
    wanted = {
        "texts": texts,
        "vectors": np.ravel([text_models.embedded(encoder, words.encode(it).ids) for it in texts]),
        "after_hello": pieces.decode(text_models.greedy(decoder, pieces.encode("Hello").ids, 4)),
        "prompt": prompt,
        "tokens": [pieces.decode([it]) for it in text_models.greedy(decoder, ids, 14)],
    }
    (folder / "wanted.json").write_text(json.dumps(wanted, default=np.ndarray.tolist))
    return project


def favouring(ids, size):
    return np.where(np.isin(np.arange(size), ids), 0, -1000)


def test_on_the_cpu(game):
    game.case("text", "everything", "cpu")


@pytest.mark.usefixtures("xvfb")
def test_briefly_on_the_renderer(game):
    game.case("text", "briefly", "renderer", **ON_SCREEN)


@pytest.mark.slow
@pytest.mark.usefixtures("patience")
def test_on_vulkan(game):
    game.case("text", "on_a_gpu", "vulkan")


@pytest.mark.slow
@pytest.mark.usefixtures("xvfb", "compiler", "patience")
def test_on_the_renderer_in_an_export_without_python(game, template, tmp_path):
    # The export would warn of the devices that the other tests played with.
    shutil.rmtree(game.folder / "kompute_plans", ignore_errors=True)
    for name in ("short", "ending", "bytes", "broken", "larger", "layers"):
        (game.folder / f"{name}.kpmodel").rename(game.folder / f"{name}.unused")
    (game.folder / "writer.tscn").write_text(SCENE)
    options = {"custom_template/release": template, "kompute/runtime": 0}
    code, log = export(game, "Linux", tmp_path / "game.x86_64", options)
    for path in game.folder.glob("*.unused"):
        path.rename(path.with_suffix(".kpmodel"))
    assert (code, harness.complaints(log)) == (0, []), log
    with screen() as variables:
        session = play(tmp_path / "game.x86_64", "--", "text", "test_on_a_gpu", "auto", **variables)
    assert (session.code, session.errors) == (0, []), session.log
    assert harness.has_passed(session.log)


@pytest.fixture
def patience(monkeypatch):
    monkeypatch.setattr(harness, "TIME_LIMIT", 1500)


@pytest.mark.timeout(3000)
@pytest.mark.slow
@pytest.mark.usefixtures("xvfb", "patience")
@pytest.mark.parametrize("name", [DISTILGPT2, pretrained.SMOLLM2])
def test_a_published_model_writes_what_onnx_runtime_does_from_baked_plans(project, name):
    path, prompt = pretrained.exported_with_cache(name), "The dragon left its cave because"
    tokenizer = Tokenizer.from_file(pretrained.fetched(name, "tokenizer.json"))
    tokenizer.save(str(project.folder / "decoder_tokenizer.json"))
    ids = text_models.greedy_with_cache(path, tokenizer.encode(prompt).ids, 32)
    model = kpcore.onnx.load(path, "cpu", max_lengths={"past_sequence_length": 48})
    model.save(project.folder / "decoder.kpmodel")
    del model
    wanted = {"prompt": prompt, "tokens": [tokenizer.decode(ids, skip_special_tokens=False)]}
    (project.folder / "wanted.json").write_text(json.dumps(wanted))
    project.case("text", "baking", "decoder", "embed")
    without_python(project).case("text", "published", **ON_SCREEN)


@pytest.mark.timeout(3000)
@pytest.mark.slow
@pytest.mark.usefixtures("xvfb", "patience")
def test_minilm_gives_the_vectors_of_onnx_runtime_from_baked_plans(project):
    proto = onnx.load(pretrained.fetched(MINILM, "onnx/model.onnx"))
    path = pretrained.fetched(MINILM, "tokenizer.json")
    shutil.copy(path, project.folder / "encoder_tokenizer.json")
    save(project.folder, "encoder", proto, sequence_length=32)
    encode, texts = tokenizer_files.reference(path).encode, [*SENTENCES, PROMPT]
    vectors = np.ravel([text_models.embedded(proto, encode(text).ids) for text in texts])
    wanted = {"texts": texts, "vectors": vectors.tolist()}
    (project.folder / "wanted.json").write_text(json.dumps(wanted))
    project.case("text", "baking", "encoder", "generate")
    without_python(project).case("text", "published_embedding", **ON_SCREEN)
