"""Tiny transformers with random weights, which have the inputs and outputs of published ones."""

import numpy as np
import onnxruntime
from onnx_kit import by_runtime, model_of, normal

WIDTH, HEADS, POSITIONS = 16, 2, 96
CACHE = f"[batch, {HEADS}, past, {WIDTH // HEADS}]"
_EMBED = """
    words = Gather(word_table, input_ids)
    places = Gather(position_table, position_ids)
    summed = Add(words, places)
    x = LayerNormalization(summed, gain)
"""
_HEADS = "".join(
    f"""
    {name}_flat = MatMul(x, {name}_weight)
    {name}_split = Reshape({name}_flat, by_head)
    {name} = Transpose<perm=[0, 2, 1, 3]>({name}_split)
    """
    for name in ("query", "key", "value")
)
_ATTEND = """
    turned = Transpose<perm=[0, 1, 3, 2]>({keys})
    scores = MatMul(query, turned)
    masked = Where({allowed}, scores, lowest)
    shares = Softmax(masked)
    mixed = MatMul(shares, {values})
    by_token = Transpose<perm=[0, 2, 1, 3]>(mixed)
    joined = Reshape(by_token, whole)
    added = Add(x, joined)
    last_hidden_state = LayerNormalization(added, gain)
"""
_MASK = """
    present_flags = Cast<to=9>(attention_mask)
    unmasked = Unsqueeze(present_flags, middle)
"""


def _model(text, vocabulary, **more):
    tensors = {
        "word_table": normal(vocabulary, WIDTH),
        "position_table": normal(POSITIONS, WIDTH, seed=1),
        "gain": np.ones(WIDTH, np.float32),
        "lowest": np.float32(-1e30),
        "by_head": [0, 0, HEADS, WIDTH // HEADS],
        "whole": [0, 0, WIDTH],
        "middle": [1, 2],
        "zero": 0,
        "one": 1,
    }
    for seed, name in enumerate(("query", "key", "value")):
        tensors[f"{name}_weight"] = normal(WIDTH, WIDTH, seed=seed) / 3
    return model_of(text, **tensors, **more)


def encoder(vocabulary, pooled=False):
    """Like BERT. If `pooled`, it also gives its first token's vector as the sentence's."""
    own = f", float[batch, {WIDTH}] sentence_embedding" if pooled else ""
    text = f"""(
        int64[batch, length] input_ids,
        int64[batch, length] attention_mask,
        int64[batch, length] token_type_ids
    ) => (float[batch, length, {WIDTH}] last_hidden_state{own}) {{
        shape = Shape(input_ids)
        count = Gather(shape, one)
        counted = Range(zero, count, one)
        position_ids = Add(counted, token_type_ids)
        {_EMBED}{_HEADS}{_MASK}{_ATTEND.format(keys="key", values="value", allowed="unmasked")}
        sentence_embedding = Gather<axis=1>(last_hidden_state, zero)
    }}"""
    return _model(text, vocabulary)


def decoder(vocabulary, bias=None, branches=False):
    """Like GPT-2 with its cache. `bias` is added to the logits."""
    attend = _ATTEND.format(keys="present_key", values="present_value", allowed="allowed")
    present = CACHE.replace("past", "total")
    choice = """logits = If(use_cache_branch) <
        then_branch = cached () => (float[] a) { a = Identity(biased) },
        else_branch = uncached () => (float[] b) { b = Neg(biased) }
    >"""
    text = f"""(
        int64[batch, length] input_ids,
        int64[batch, total] attention_mask,
        int64[batch, length] position_ids,
        float{CACHE} past_key,
        float{CACHE} past_value{", bool[1] use_cache_branch" * branches}
    ) => (
        float[batch, length, {vocabulary}] logits,
        float{present} present_key,
        float{present} present_value
    ) {{
        {_EMBED}{_HEADS}{_MASK}
        present_key = Concat<axis=2>(past_key, key)
        present_value = Concat<axis=2>(past_value, value)
        shape = Shape(attention_mask)
        count = Gather(shape, one)
        columns = Range(zero, count, one)
        rows = Unsqueeze(position_ids, outer)
        earlier = LessOrEqual(columns, rows)
        allowed = And(earlier, unmasked)
        {attend}
        product = MatMul(last_hidden_state, head)
        biased = Add(product, bias)
        {choice if branches else "logits = Identity(biased)"}
    }}"""
    bias = np.zeros(vocabulary) if bias is None else bias
    head = normal(WIDTH, vocabulary, seed=2) / 2
    return _model(text, vocabulary, head=head, bias=np.float32(bias), outer=[1, 3])


def last_logits(model, ids):
    """ONNX Runtime's, for a whole text with no cache."""
    empty = np.zeros((1, HEADS, 0, WIDTH // HEADS), np.float32)
    inputs = {"input_ids": np.array([ids]), "position_ids": np.arange(len(ids))[None]}
    inputs |= {
        "attention_mask": np.ones((1, len(ids)), int),
        "past_key": empty,
        "past_value": empty,
    }
    return by_runtime(model, inputs)["logits"][0, -1]


def greedy(model, prompt, count):
    ids = list(prompt)
    for _ in range(count):
        ids.append(int(last_logits(model, ids).argmax()))
    return ids[len(prompt) :]


def embedded(model, ids):
    """ONNX Runtime's unit vector for one text, which needs no padding."""
    ids = np.array([ids])
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    found = by_runtime(model, inputs)
    vector = found.get("sentence_embedding", found["last_hidden_state"].mean(1))[0]
    return vector / np.linalg.norm(vector)


def greedy_with_cache(path, prompt, count):
    """ONNX Runtime's next tokens, from a published model."""
    session, ids, new = onnxruntime.InferenceSession(path), list(prompt), list(prompt)
    past = [port for port in session.get_inputs() if port.name.startswith("past")]
    cache = [np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in past]
    for _ in range(count):
        inputs = {port.name: array for port, array in zip(past, cache, strict=True)}
        inputs |= {"input_ids": [new], "attention_mask": [[1] * len(ids)]}
        inputs["position_ids"] = [list(range(len(ids) - len(new), len(ids)))]
        logits, *cache = session.run(None, inputs)
        ids += (new := [int(logits[0, -1].argmax())])
    return ids[len(prompt) :]
