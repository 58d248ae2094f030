"""A baked plan with a right digest and any part wrong is read or refused."""

import hashlib
import itertools
import json
import random
import zlib
from dataclasses import replace

import pytest
from faults.fuzzing import modest_memory, mutated, outcomes, scrambled
from faults.plans import assert_in_bounds
from support import FIXTURES

from kpcore.bake.file import _HEADER, MAGIC, VERSION, Baked
from kpcore.bake.project import bake_again
from kpcore.bake.replay import Replay
from kpcore.compiler.target import Target
from kpcore.errors import ModelFileError

CONTENT = (FIXTURES / "baked-v4.kpplan").read_bytes()


def sealed(packed, size):
    return _HEADER.pack(MAGIC, VERSION, size, hashlib.sha256(packed).digest()) + packed


def with_mutated_manifest(body, chance):
    end = 4 + int.from_bytes(body[:4], "little")
    manifest = json.dumps(mutated(json.loads(body[4:end]), chance)).encode()
    changed = len(manifest).to_bytes(4, "little") + manifest + body[end:]
    return sealed(zlib.compress(changed, 1), len(changed))


def use(content):
    for plan in Replay(content).plans.values():
        assert_in_bounds(plan, Target())


def test_the_envelope_and_the_manifest(seeds, full):
    packed = CONTENT[_HEADER.size :]
    body = zlib.decompress(packed)

    def cases():
        for seed in seeds(30, 300):
            chance = random.Random(seed)
            yield seed, with_mutated_manifest(body, chance)
            yield seed, sealed(scrambled(packed, chance), len(body))

    assert min(outcomes(cases(), use)) > 0
    assert outcomes(itertools.islice(cases(), None if full else 20), bake_again)[1] > 0


def test_the_plans(seeds):
    baked = Baked.from_bytes(CONTENT, "")
    name = next(key for key in baked.blobs if key.startswith("plan/"))
    rest = {key: blob for key, blob in baked.blobs.items() if not key.startswith("plan/")}

    def cases():
        for seed in seeds(60, 600):
            plan = json.dumps(mutated(json.loads(baked.blobs[name]), random.Random(seed)))
            yield seed, replace(baked, blobs=rest | {name: plan.encode()}).to_bytes()

    assert min(outcomes(cases(), use)) > 0


@pytest.mark.parametrize("size", [0, 100, 2**32 - 1])
def test_it_is_inflated_no_further_than_it_claims_and_may_not_claim_much(size):
    packer = zlib.compressobj(1)
    packed = b"".join(packer.compress(bytes(1 << 20)) for _ in range(130 if size == 100 else 1))
    with modest_memory(), pytest.raises(ModelFileError, match="claims"):
        Replay(sealed(packed + packer.flush(), size))
