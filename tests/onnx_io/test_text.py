"""The steps that embed a text or draw its next token, round an imported language model."""

import io

import numpy as np
import pytest
import text_models
from onnx_kit import as_bytes, model_of, normal

import kpcore
from kpcore import nn
from kpcore.errors import InputError
from kpcore.nn import text

VOCABULARY = 300


def for_task(model, task, device="cpu", **bounds):
    if not isinstance(model, nn.Model):
        model = kpcore.onnx.load(io.BytesIO(as_bytes(model)), device, max_lengths=bounds)
    return text.model_for(model, task)


class Writer:
    def __init__(self, proto, device):
        self.model, self.limits = for_task(proto, "generate", device, past=16)

    def next(self, ids, temperature=0.0, top_k=1e6, random=0.5):
        settings = {"%temperature": [temperature], "%top_k": [top_k], "%random": [random]}
        return int(self.model.run({"%tokens": [ids], **settings})["%next"][0])

    def first(self, *arguments):
        self.model.reset_state()
        return self.next(*arguments)


@pytest.fixture
def device(slow_device):
    return slow_device


@pytest.mark.parametrize("pooled", [False, True])
def test_padded_texts_get_the_vectors_that_they_have_alone(device, pooled):
    proto = text_models.encoder(VOCABULARY, pooled)
    model, limits = for_task(proto, "embed", device, length=16, batch=4)
    texts = [[5, 299, 7, 1, 30], [9], [4, 4, 8]]
    tokens = [ids + [0] * (5 - len(ids)) for ids in texts]
    found = model.run({"%tokens": tokens, "%mask": np.sign(tokens)})["%vectors"]
    wanted = [text_models.embedded(proto, ids) for ids in texts]
    np.testing.assert_allclose(found, wanted, atol=1e-5)
    assert model.device_.startswith(device)
    assert limits == (VOCABULARY, 16, 4)


def test_greedy_tokens_through_the_cache_are_those_of_the_whole_text(device):
    proto = text_models.decoder(VOCABULARY)
    writer = Writer(proto, device)
    writer.next([3, 200, 7])
    ids = [writer.next([8, 9])]
    while len(ids) < 4:
        ids.append(writer.next(ids[-1:]))
    assert ids == text_models.greedy(proto, [3, 200, 7, 8, 9], 4)
    assert writer.model.device_.startswith(device)


def test_a_model_with_two_branches_takes_a_token_at_a_time_through_the_cached_one():
    writer = Writer(text_models.decoder(VOCABULARY, branches=True), "cpu")
    assert writer.limits.per_call == 1
    writer.next([3])
    assert [writer.next([4])] == text_models.greedy(text_models.decoder(VOCABULARY), [3, 4], 1)


def test_only_the_last_token_meets_the_vocabulary():
    model, _ = for_task(text_models.decoder(VOCABULARY), "generate")
    (product,) = (step for step in model._network.structure.source.steps if "head" in step.inputs)
    assert "Slice" in product.inputs[0]


@pytest.mark.parametrize(
    ("temperature", "top_k"), [(1, 1e6), (0.7, 40), (50, 5), (2, 1), (0.05, 9)]
)
def test_each_token_is_drawn_for_its_share_of_the_random_numbers(device, temperature, top_k):
    vocabulary = 50_257
    # Some models rule tokens out with minus infinity.
    proto = text_models.decoder(vocabulary, np.where(np.arange(vocabulary) % 7, 100, -np.inf))
    logits = text_models.last_logits(proto, [3, 4]).astype(float)
    odds = np.exp((logits - logits.max()) / temperature)
    odds[np.argsort(-logits)[int(top_k) :]] = 0
    # The higher tokens come first.
    ends = np.cumsum(odds[::-1])[::-1] / odds.sum()
    writer = Writer(proto, device)
    for random in np.linspace(0, 1, 9):
        token = writer.first([3, 4], temperature, top_k, random)
        assert odds[token] > 0
        assert ends[token] - odds[token] / odds.sum() - 1e-3 <= random <= ends[token] + 1e-3
    assert writer.model.device_.startswith(device)


def test_a_nan_gives_no_token(device):
    bias = np.where(np.arange(VOCABULARY) == 17, np.nan, 0)
    assert Writer(text_models.decoder(VOCABULARY, bias), device).next([3], 1.0) == -1


def lookup(inputs, outputs):
    graph = f"({inputs}) => ({outputs}) {{ {outputs.split()[-1]} = Gather(table, input_ids) }}"
    return model_of(graph, table=normal(9, 4))


@pytest.mark.parametrize(
    ("model", "task", "words"),
    [
        (nn.mlp([2, 2]), "embed", "made of layers"),
        (model_of("(float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }"), "embed", "no token ids"),
        (text_models.decoder(9), "embed", "'logits', and no embeddings"),
        (text_models.encoder(9), "generate", "'last_hidden_state', and no logits"),
        (lookup("int64[n, k] input_ids", "float[n, k, 4] logits"), "generate", "with-past"),
        (lookup("int64[n, 8] input_ids", "float[n, 8, 4] y"), "embed", "dynamic axes"),
    ],
    ids=range(6),
)
def test_a_model_of_another_kind_is_refused(model, task, words):
    with pytest.raises(InputError, match=words):
        for_task(model, task)


def test_a_model_without_a_mask_is_given_no_padding():
    assert for_task(lookup("int64[n, k] input_ids", "float[n, k, 4] y"), "embed")[1].per_call == 1


@pytest.mark.parametrize("bounds", [{}, {"length": 1000}])
def test_a_text_ends_where_the_table_of_positions_does(bounds):
    _, limits = for_task(text_models.encoder(VOCABULARY), "embed", **bounds)
    assert limits.max_length == text_models.POSITIONS


@pytest.mark.parametrize("weights", ["float16", "int8", "int4"])
def test_a_model_with_small_weights_draws_its_likeliest_token(weights):
    content = io.BytesIO(as_bytes(text_models.decoder(20_000)))
    model = kpcore.onnx.load(content, "cpu", weights=weights)
    empty = np.zeros((1, text_models.HEADS, 0, 8), np.float32)
    inputs = {"input_ids": [[3, 4]], "position_ids": [[0, 1]], "attention_mask": [[1, 1]]}
    logits = model.run(inputs | {"past_key": empty, "past_value": empty})["logits"]
    writer = Writer(model, "cpu")
    assert writer.limits == (20_000, text_models.POSITIONS, 32)
    assert writer.next([3, 4]) == logits[0, -1].argmax()
