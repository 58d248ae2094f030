"""compile_source: includes, defines, the cache and its errors."""

import pytest
from kompute.kit import INCREMENT, run, shader

import kpcore as kp
from kpcore.errors import MissingFileError, ShaderError, UsageError

INCLUDING = shader("a[i] = VALUE;", "float a", head='#include "outer.glsl"')


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KPCORE_CACHE", str(tmp_path / "cache"))


def value_of(manager, code):
    return run(manager, [manager.tensor([0])], code)[0]


def test_defines_reach_the_shader(manager):
    glsl = shader("#ifdef ON\na[i] = VALUE;\n#endif", "float a")
    for value in (2, 3.5):
        spirv = kp.compile_source(glsl, defines={"VALUE": value, "ON": None})
        assert value_of(manager, spirv) == value


def test_a_change_in_a_nested_include_is_noticed(manager, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "outer.glsl").write_text('#include "lib/middle.glsl"\n')
    (tmp_path / "lib/middle.glsl").write_text('#include "inner.glsl"\n')
    (tmp_path / "main.comp").write_text(INCLUDING)
    for value in (1, 2):
        (tmp_path / "lib/inner.glsl").write_text(f"#define VALUE {value}\n")
        assert value_of(manager, kp.compile_source(INCLUDING, include_dirs=[tmp_path])) == value
        assert value_of(manager, tmp_path / "main.comp") == value


def test_included_files_may_begin_with_a_byte_order_mark(manager, tmp_path):
    main, inner = tmp_path / "shaders/main.comp", tmp_path / "lib/inner.glsl"
    for path, text in {
        main: INCLUDING,
        main.with_name("outer.glsl"): '#include "../lib/middle.glsl"\n',
        inner.with_name("middle.glsl"): '#include "inner.glsl"\n',
        inner: "#define VALUE 7 // ü\n",
    }.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8-sig")
    assert value_of(manager, main) == 7
    inner.write_text("#define VALUE 7\nfloat wrong = missing;\n", encoding="utf-8-sig")
    with pytest.raises(ShaderError, match="float wrong = missing") as caught:
        kp.compile_source(main)
    assert f"\n{inner}, line 2" in str(caught.value)


def test_an_include_may_lead_through_a_link(manager, tmp_path):
    (tmp_path / "far/lib").mkdir(parents=True)
    (tmp_path / "lib").symlink_to(tmp_path / "far/lib")
    (tmp_path / "outer.glsl").write_text('#include "lib/middle.glsl"\n#include "other.glsl"\n')
    (tmp_path / "far/lib/middle.glsl").write_text('#include "../other.glsl"\n')
    (tmp_path / "far/other.glsl").write_text("#define TENS 10\n")
    (tmp_path / "other.glsl").write_text("#define VALUE (TENS + 2)\n")
    assert value_of(manager, kp.compile_source(INCLUDING, include_dirs=[tmp_path])) == 12


def test_include_folders_are_searched_in_order(manager, tmp_path):
    folders = [tmp_path / "1", tmp_path / "2"]
    for folder in folders:
        folder.mkdir()
        (folder / "outer.glsl").write_text(f"#define VALUE {folder.name}\n")
    assert value_of(manager, kp.compile_source(INCLUDING, include_dirs=folders)) == 1
    assert value_of(manager, kp.compile_source(INCLUDING, include_dirs=folders[::-1])) == 2


def test_the_cache_serves_without_glslang(monkeypatch, tmp_path):
    spirv = kp.compile_source(INCREMENT)
    monkeypatch.setenv("KPCORE_GLSLANG", str(tmp_path / "missing"))
    assert kp.compile_source(INCREMENT) == spirv
    with pytest.raises(ShaderError, match="needs glslang"):
        kp.compile_source(INCREMENT + "\n")


def test_a_damaged_or_unwritable_cache_costs_only_time(tmp_path, monkeypatch):
    spirv = kp.compile_source(INCREMENT)
    (stored,) = (tmp_path / "cache/shaders").iterdir()
    stored.write_bytes(stored.read_bytes()[:-8])
    assert kp.compile_source(INCREMENT) == spirv
    monkeypatch.setenv("KPCORE_CACHE", str(stored))
    assert kp.compile_source(INCREMENT) == spirv


def test_errors_show_the_line(tmp_path):
    (tmp_path / "outer.glsl").write_text("// Defines nothing.\n")
    with pytest.raises(ShaderError) as error:
        kp.compile_source(INCLUDING, include_dirs=[tmp_path])
    assert "line 7: 'VALUE' : undeclared identifier\n  7 | a[i] = VALUE;" in str(error.value)
    (tmp_path / "outer.glsl").write_text("\nfloat x = oops;\n")
    with pytest.raises(ShaderError, match=r"outer.glsl, line 2: .*\n  2 \| float x = oops;"):
        kp.compile_source(INCLUDING, include_dirs=[tmp_path])


def test_bad_arguments_are_refused(tmp_path):
    with pytest.raises(ShaderError, match="pass a Path"):
        kp.compile_source("shader.comp")
    with pytest.raises(ShaderError, match=r"outer\.glsl"):
        kp.compile_source(INCLUDING)
    with pytest.raises(ShaderError, match="entry point"):
        kp.compile_source("#version 450\n")
    with pytest.raises(MissingFileError):
        kp.compile_source(tmp_path / "none.comp")
    with pytest.raises(UsageError, match="str or a Path"):
        kp.compile_source(b"")
    with pytest.raises(UsageError, match="Cannot define"):
        kp.compile_source(INCREMENT, defines={"a b": 1})
    with pytest.raises(UsageError, match="for the target"):
        kp.compile_source(INCREMENT, target="opengl")
