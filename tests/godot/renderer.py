"""How the tests of the plan player start Godot."""

SMALL_WINDOW = ["--resolution", "64x64", "--rendering-method", "mobile"]
VALIDATED = [*SMALL_WINDOW, "--gpu-validation"]


def without_python(project):
    (project.addon / "python.cfg").unlink()
    return project
