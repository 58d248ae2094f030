"""Nodes are freed, scenes changed, the tree paused and the game quit, all during training.

With --full that is 1,000 upsets, of which 40 are quits, since each of those takes a process.
"""

import pytest
from godot.renderer import ON_SCREEN

KINDS = "network,shader,logistic_regression,brain"
# The kinds of node, and the upsets of each process. Its last is the quit, so at 1 the game may quit
# while Python starts.
WHOLE = {
    "cpu": (KINDS, [100] * 4 + [1] * 10),
    "vulkan": (KINDS, [70] * 4 + [1] * 10),
    "renderer": (KINDS + ",vision", [73] * 4 + [1] * 8),
}
# A software driver takes seconds to compile the others' plans.
SUBSET = {
    "cpu": (KINDS, [30, 1]),
    "vulkan": ("network,shader", [12]),
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("device", WHOLE)
@pytest.mark.slow(when=lambda device: device == "renderer")
def test_nothing_crashes_hangs_leaks_or_signals_late(project, device, full, request):
    options = {}
    if device == "renderer":
        request.getfixturevalue("xvfb")
        options = ON_SCREEN
    project.extend_bridge()
    kinds, processes = (WHOLE if full else SUBSET)[device]
    for seed, upsets in enumerate(processes):
        project.case("churn", "upsets", device, seed, upsets, kinds, **options)


def test_the_game_may_quit_as_it_starts(project, full):
    for seed in range(24 if full else 2):
        project.case("churn", "quitting_at_once", seed)
