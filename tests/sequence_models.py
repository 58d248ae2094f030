"""Tiny ONNX models with free lengths and state."""

import numpy as np
from onnx_kit import model_of, normal

CACHE = {"keys": "past_keys"}
COUNTER = """(float[n, 1] x, float[n, 1] before) => (float[n, 1] y, float[n, 1] after) {
    after = Add(x, before)
    y = Neg(after)
}"""


def attention():
    """Causal attention over a cache, with 20 words and 40 positions."""
    text = """(int64[rows, new] ids, float[rows, total] mask, float[rows, past, 8] past_keys)
        => (float[rows, new, 8] y, float[rows, total, 8] keys) {
        first = Shape<start = 1, end = 2>(past_keys)
        count = Shape<start = 1>(ids)
        end = Add(first, count)
        places = Slice(positions, first, end)
        words = Gather(table, ids)
        x = Add(words, places)
        keys = Concat<axis = 1>(past_keys, x)
        turned = Transpose<perm = [0, 2, 1]>(keys)
        scores = MatMul(x, turned)
        powers = Exp(scores)
        causal = Trilu<upper = 0>(powers, first)
        wide = Unsqueeze(mask, one)
        seen = Mul(causal, wide)
        shares = LpNormalization<p = 1>(seen)
        y = MatMul(shares, keys)
    }"""
    return model_of(text, table=normal(20, 8) / 3, positions=normal(40, 8) / 3, one=np.int64([1]))


def recurrent_policy():
    """As PyTorch exports one: the memory has its rows on the second axis."""
    text = """(float[n, 3] obs, float[1, n, 4] memory_in)
        => (float[n, 2] action, float[1, n, 4] memory_out) {
        steps = Unsqueeze(obs, zero)
        states, memory_out = GRU<hidden_size = 4, linear_before_reset = 1>(
            steps, w, r, "", "", memory_in
        )
        last = Squeeze(memory_out, zero)
        action = MatMul(last, head)
    }"""
    weights = {"w": normal(1, 12, 3), "r": normal(1, 12, 4), "head": normal(4, 2)}
    return model_of(text, zero=np.int64([0]), **weights)


def self_attention():
    text = """(float[n, 6, 8] x) => (float[n, 6, 8] y) {
        turned = Transpose<perm = [0, 2, 1]>(x)
        scores = MatMul(x, turned)
        shares = Softmax(scores)
        mixed = MatMul(shares, x)
        y = LayerNormalization(mixed, weight)
    }"""
    return model_of(text, weight=normal(8))
