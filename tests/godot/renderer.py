"""How the tests of the plan player start Godot."""

SMALL_WINDOW = ["--resolution", "64x64", "--rendering-method", "mobile"]
VALIDATED = [*SMALL_WINDOW, "--gpu-validation"]
THREADED = [*SMALL_WINDOW, "--render-thread", "separate"]
# Godot 4.6 logs these with that option, even in an empty project.
THREADED_NOISE = [
    "separate rendering thread",
    "lead to project crashes",
    r"function \(finalize\)",
    "ObjectDB instances leaked",
]


def without_python(project):
    (project.addon / "python.cfg").unlink()
    return project
