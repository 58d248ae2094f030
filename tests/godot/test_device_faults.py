"""A GPU that fails, as a game sees it. The cases themselves are in cases/."""

import pytest
from devkit.shell import ROOT


@pytest.mark.parametrize("fault", ["lose", "fill"], ids=["lost", "out of memory"])
def test_the_error_is_clear_and_the_game_recovers(project, fault, full):
    project.extend_bridge()
    # Each new device compiles its plans again, which for some nodes takes seconds.
    chosen = "that_|slowly_" if full else "that_"
    project.case("device_faults", "all", fault, chosen, TESTS=str(ROOT / "tests"))
