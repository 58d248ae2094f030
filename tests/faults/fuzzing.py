"""Seeded damage to files whose checksums are then made right again, as a player could."""

import contextlib
import copy
import io
import json
import random
import tracemalloc

import numpy as np
import safetensors.numpy

from kpcore import KomputeError, modelfile

NUMBERS = (0, 1, 2, 3, 7, -1, -2, 255, 65535, 65536, 2**31 - 1, 2**31, 2**32 - 1, 2**63, 10**30)
ODDITIES = (None, True, 0.5, 1e300, float("nan"), float("inf"), "", "x", "\0", [], [[]], {})
MOST_BYTES = 128 << 20


def _places(item):
    if isinstance(item, dict | list):
        for key in item if isinstance(item, dict) else range(len(item)):
            yield item, key
            yield from _places(item[key])


def mutated(data, chance, words=()):
    """A copy of some JSON with up to three changes. Most keep the types, to get past the checks."""
    holder = [copy.deepcopy(data)]
    for _ in range(chance.choice((1, 1, 2, 3))):
        places = list(_places(holder))
        parent, key = chance.choice(places)
        old, roll = parent[key], chance.random()
        if roll < 0.1 and parent is not holder:
            del parent[key]
        elif roll < 0.2 and isinstance(old, list):
            parent[key] = old * 2 if roll < 0.15 else old[::-1]
        elif roll < 0.35:
            parent[key] = copy.deepcopy(chance.choice(ODDITIES + NUMBERS))
        elif type(old) is int:
            parent[key] = chance.choice((*NUMBERS, old + 1, old - 1, 2 * old))
        else:
            alike = [own[at] for own, at in places if type(own[at]) is type(old)]
            alike = words if words and key == "op" else alike
            parent[key] = copy.deepcopy(chance.choice(alike))
    return holder[0]


def mutated_tensors(tensors, chance):
    name = chance.choice(sorted(tensors))
    old = tensors[name]
    with np.errstate(all="ignore"):
        new = chance.choice(
            [
                *(old.T, old[None], old.ravel(), old[:1], old[:0], old.ravel()[:1].reshape(-1)),
                *(old.astype(kind) for kind in (np.float16, np.int64, np.uint8, bool)),
                *(old.astype(np.float32) * np.float32(x) for x in (0, -1, 3e38, np.nan)),
                np.zeros((), np.float32),
                np.zeros((0, 2**40), np.float32),
                tensors[chance.choice(sorted(tensors))],
            ]
        )
    return tensors | {name: new.copy()}


def damaged_copies(content, kind, seeds, words=()):
    parts, tensors = modelfile.read_container(io.BytesIO(content), kind)
    keys = modelfile._FORMATS[kind][1]
    for seed in seeds:
        chance, texts, arrays = random.Random(seed), list(parts), tensors
        if chance.random() < 0.2:
            arrays = mutated_tensors(tensors, chance)
        else:
            index = chance.choices(range(len(keys)), [len(str(part)) for part in parts])[0]
            texts[index] = mutated(parts[index], chance, words)
        yield seed, signed(kind, dict(zip(keys, texts, strict=True)), arrays)


def signed(kind, parts, tensors):
    metadata = {key: json.dumps(part) for key, part in parts.items()}
    digest = modelfile._digest(kind, metadata, tensors)
    metadata |= {"format": kind, "version": "1", "sha256": digest}
    return safetensors.numpy.save(tensors, metadata)


def scrambled(content, chance):
    """With a few bytes changed, or a stretch cut out or repeated."""
    data, start = bytearray(content), chance.randrange(len(content))
    if chance.random() < 0.2:
        end = start + chance.choice((1, 4, 8, 64))
        data[start:end] = data[start:end] * chance.choice((0, 2))
        return bytes(data)
    for _ in range(chance.choice((1, 1, 2, 4))):
        data[chance.randrange(len(data))] = chance.choice((0, 1, 255, chance.randrange(256)))
    return bytes(data)


def outcomes(cases, use):
    """How many worked, and how many were refused. Nothing else may happen."""
    worked = refused = 0
    for seed, case in cases:
        try:
            use(case)
            worked += 1
        except KomputeError:
            refused += 1
        except Exception as error:
            error.add_note(f"The seed was {seed}.")
            raise
    return worked, refused


@contextlib.contextmanager
def modest_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()
