"""How the tests of baked plans start Godot."""

import shutil

from support import FIXTURES

from kpcore.bake.file import Baked
from kpcore.bake.project import FOLDER, name_of

SMALL_WINDOW = ["--resolution", "64x64", "--rendering-method", "mobile"]
ON_SCREEN = {"engine": SMALL_WINDOW, "window": True}
VALIDATED = [*SMALL_WINDOW, "--gpu-validation"]
THREADED = [*SMALL_WINDOW, "--render-thread", "separate"]
# Godot 4.6 logs these with that option, even in an empty project.
THREADED_NOISE = [
    "separate rendering thread",
    "lead to project crashes",
    r"function \(finalize\)",
    "ObjectDB instances leaked",
]
# A camera must wait for the render thread. Godot warns if that happens in several frames in a row.
CAMERA_NOISE = [*THREADED_NOISE, "causing RenderingServer synchronizations"]


def without_python(project):
    (project.addon / "python.cfg").unlink()
    return project


def with_fixtures(project):
    """With no Python, the stored files in res://fixtures, and their plans where they are sought."""
    shutil.copytree(FIXTURES, project.folder / "fixtures")
    (project.folder / FOLDER).mkdir()
    for path in FIXTURES.glob("*-v4.kpplan"):
        request = Baked.from_bytes(path.read_bytes(), path.name).request
        shutil.copy(path, project.folder / FOLDER / name_of(request))
    return without_python(project)
