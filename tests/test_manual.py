"""The manual's Python samples run, its links resolve, and it shows every public name."""

import re
import textwrap

import public_names
import pytest
from support import ROOT

import kpcore

PAGES = {path.name: path for path in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]}
PYTHON_PAGES = [
    f"{name}.md" for name in ("python", "networks", "onnx", "rl", "kompute", "porting", "formats")
]
USER_PAGES = PAGES.keys() - {"CHANGELOG.md", "architecture.md", "development.md", "performance.md"}
NEED_GODOT = {"godot-networks.md", "py4godot.md"}
"""Their Python reads a game's files, or runs inside a game."""
CODE_BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


def text_of(page):
    return PAGES[page].read_text("utf-8")


def python_of(page):
    blocks = CODE_BLOCK.findall(text_of(page))
    return "\n".join(code for language, code in blocks if language.startswith("py"))


def readme_learns_exclusive_or(printed):
    assert printed.startswith("[0 1 1 0] ")


def onnx_tunes_only_the_unfrozen_layer(printed):
    before, after = kpcore.load("policy.kpmodel"), kpcore.onnx.load("tuned.onnx")
    changed = [n for n, x in after.get_weights().items() if (x != before.get_weights()[n]).any()]
    assert changed == ["linear_2.weight", "linear_2.bias"]


FURTHER_CHECKS = {
    "README.md": readme_learns_exclusive_or,
    "onnx.md": onnx_tunes_only_the_unfrozen_layer,
}


@pytest.mark.parametrize("page", sorted(filter(python_of, PAGES.keys() - NEED_GODOT)))
def test_a_pages_python_runs_from_top_to_bottom(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    # One update shows that the sample works. tests/rl checks that PPO learns.
    code = python_of(page).replace("learn(50_000)", "learn(2_100)")
    assert "assert " in code or page in FURTHER_CHECKS, "A sample should check its result."
    exec(compile(code, f"the samples of {page}", "exec"), {})
    if page in FURTHER_CHECKS:
        FURTHER_CHECKS[page](capsys.readouterr().out)


def test_some_test_in_godot_runs_each_pages_gdscript():
    tests = "".join(path.read_text("utf-8") for path in (ROOT / "tests/godot").glob("test_*.py"))
    pages = [page for page in PAGES if "```gdscript" in text_of(page)]
    assert len(pages) > 10
    assert [page for page in pages if f'{page}"' not in tests] == []


def test_the_py4godot_sample_is_from_the_example_that_its_tests_run():
    example = (ROOT / "godot_demo/py4godot/example.py").read_text("utf-8")
    assert "call(" in python_of("py4godot.md")
    assert textwrap.indent(python_of("py4godot.md"), " " * 8) in example


def prose_of(path):
    return CODE_BLOCK.sub("", path.read_text("utf-8"))


def anchors_of(path):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_within_the_project_resolves():
    broken, count = [], 0
    for page, path in PAGES.items():
        for link in re.findall(r"\]\((?!https?:)(.*?)\)", prose_of(path)):
            file, _, anchor = link.partition("#")
            target, count = path.parent / file if file else path, count + 1
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page}: {link}")
    assert count > 100
    assert broken == []


def code_in(pages):
    """What these pages set as code."""
    texts = map(text_of, pages)
    return "\n".join(code for text in texts for code in re.findall(r"(?s)```.*?```|`.*?`", text))


def python_words(line):
    """The name, and the arguments that have a default, since callers name those."""
    return [re.match(r"[\w.]+", line)[0].rpartition(".")[2], *re.findall(r"(\w+)=", line)]


def command_words(line):
    """The command and its option. Capitals only stand for what the user types."""
    command, _, option = re.sub(r"^\$ | [A-Z]+$", "", line).partition(" --")
    return [command, f"--{option}"] if option else [command]


def gdscript_words(line):
    member = re.findall(r"\b(?:func|var|const|signal|enum) (\w+)", line)
    return [line.partition(":")[0], *member]


LANGUAGES = {
    "python": (r"(?!\$|Kompute)", python_words, PYTHON_PAGES),
    "commands": (r"\$", command_words, USER_PAGES),
    "gdscript": ("Kompute", gdscript_words, USER_PAGES),
}
"""How each one's lines in the list begin, the names in such a line, and where to look for them."""


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_manual_shows_every_public_name(language):
    beginning, words_of, pages = LANGUAGES[language]
    lines, shown = public_names.LISTING.read_text("utf-8").splitlines(), code_in(pages)
    words = {word for line in lines if re.match(beginning, line) for word in words_of(line)}
    assert words
    missing = sorted(word for word in words if not re.search(rf"(?<!\w){word}\b", shown))
    assert missing == [], "Document these, or leave them out in tools/public_names.py."
