"""The renderer on other drivers and versions of Godot, whose faults are injected into this one.

The cases themselves are in cases/back_ends.gd. tests/bake/test_back_ends.py checks the kernels.
"""

import pytest
from godot.renderer import SMALL_WINDOW, VALIDATED

pytestmark = pytest.mark.usefixtures("xvfb")
DISPATCH = "rd.compute_list_dispatch(list, groups.x, groups.y, groups.z)"
TIME = "rd.get_captured_timestamp_gpu_time"
NO_TIME = f'(func(at): return 0 if Engine.has_meta("no_timestamps") else {TIME}(at))'
IS_FUSED = 'dispatch.name == "network/rows"'
REFUSES = f'Engine.has_meta("refusal") or (Engine.has_meta("refusal_of_fused") and {IS_FUSED})'
KERNEL = "_file.kernel(dispatch.kernel)"
EDITS = [
    ("slice", TIME, NO_TIME),
    ("local_device", TIME, f"{NO_TIME}.call"),
    ("step", "push.size())", 'push.size() - 4 * int(Engine.has_meta("wrong_push_size")))'),
    ("step", DISPATCH, f'if not Engine.has_meta("silent_drop"): {DISPATCH}'),
    ("loaded_plan", "device.is_software", 'not Engine.has_meta("as_on_a_gpu")'),
    # Without its first word, it is no SPIR-V.
    ("loaded_plan", KERNEL, f"{KERNEL}.slice(4 * int({REFUSES}))"),
]
# What Godot itself says of the faults.
COMPLAINTS = [
    "push constant",
    "^ERROR: (Reflection|Failed to compile|Condition)",
]


@pytest.fixture
def faulty(project):
    for name, old, new in EDITS:
        script = project.addon / "executors" / "renderer" / f"{name}.gd"
        text = script.read_text("utf-8")
        assert old in text
        script.write_text(text.replace(old, new), "utf-8")
    return project


def test_without_timestamps_work_is_paced_by_its_waits(faulty):
    faulty.case("back_ends", "no_timestamps", engine=SMALL_WINDOW, window=True)


@pytest.mark.usefixtures("editor")
@pytest.mark.slow
def test_a_refused_pipeline_or_a_dropped_dispatch_fails_with_its_cause(faulty):
    faulty.case("back_ends", "faults", engine=SMALL_WINDOW, window=True, tolerated=COMPLAINTS)


@pytest.mark.slow
def test_the_fused_kernel_learns_the_same_and_gives_way_if_it_is_refused(faulty):
    faulty.case(
        "back_ends", "the_fused_kernel", engine=VALIDATED, window=True, tolerated=COMPLAINTS
    )


def test_push_constants_get_the_padding_that_a_godot_wants(project):
    project.case("back_ends", "push_constants_get_the_padding_that_a_godot_wants")
