"""The sensors and the overlay. The cases themselves are in cases/."""

import pytest
from godot.renderer import CAMERA_NOISE, SMALL_WINDOW, THREADED
from support import samples


@pytest.mark.parametrize("physics", ["GodotPhysics3D", "Jolt Physics"])
def test_rays_and_grids(project, physics):
    (project.folder / "override.cfg").write_text(f'[physics]\n3d/physics_engine="{physics}"\n')
    project.case("physics_sensors", "all", engine=["--fixed-fps", "60"])


def test_visible_collision_shapes_and_threaded_physics(project):
    (project.folder / "override.cfg").write_text("[physics]\n3d/run_on_separate_thread=true\n")
    project.case("physics_sensors", "the_games_options", engine=["--debug-collisions"])


@pytest.mark.usefixtures("xvfb")
def test_cameras(project, full):
    project.case("camera_sensor", "all", engine=SMALL_WINDOW, window=True)
    if full:
        project.case("camera_sensor", "all", engine=THREADED, window=True, tolerated=CAMERA_NOISE)
        forward = ["--resolution", "64x64", "--rendering-method", "forward_plus"]
        project.case("camera_sensor", "all", engine=forward, window=True)


@pytest.mark.usefixtures("xvfb")
def test_the_overlay_shows_each_kind_of_observation_and_action(project):
    (project.folder / "fuel.gd").write_text(*samples("godot-sensors.md", "gdscript"))
    window = ["--resolution", "320x640", "--rendering-method", "mobile"]
    project.case("agent_view", "showing", engine=window, window=True)
