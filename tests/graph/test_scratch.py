"""Temporaries share memory only if they never live at once."""

import itertools

import numpy as np

from kpcore.compiler.network.scratch import end_of, packed
from kpcore.compiler.network.views import Block


def test_blocks_that_live_at_once_never_overlap():
    for seed in range(100):
        random = np.random.default_rng(seed)
        drawn = random.integers(1, (200, 12, 6), (25, 3)).tolist()
        lives = {Block(size): range(first, first + waves) for size, first, waves in drawn}
        offsets = packed(lives, 4)
        assert all(offsets[block] % 4 == 0 for block in lives)
        for low, high in itertools.combinations(sorted(lives, key=offsets.get), 2):
            assert offsets[low] + low.size <= offsets[high] or {*lives[low]}.isdisjoint(lives[high])


def test_a_small_early_block_does_not_strand_the_room_before_it():
    lives = {Block(8): range(1), Block(4): range(2), Block(100): range(1, 2)}
    assert end_of(packed(lives, 4)) == 104
