"""Assembling a Python for other platforms, with no engine involved. None of these is run."""

import io
import json
import shutil
import tarfile

import pytest
import zip_addon
from devkit import loader
from devkit.shell import ROOT
from godot import archives

from kpcore import KomputeError
from kpcore.godot_install import bundle
from kpcore.godot_install.bundle.binaries import PLATFORMS, read_binary, this_platform

pytestmark = pytest.mark.usefixtures("compiler")
FOREIGN = "windows.x86_64"


@pytest.fixture
def assemble(tmp_path):
    def run(platform, archive, wheels=tmp_path / "wheels"):
        if platform in archives.WHEEL_TAGS and not (tmp_path / "wheels").exists():
            archives.wheels(tmp_path / "wheels", platform)
        named = [archive] if archive else []
        report = bundle.assemble(loader.ADDON, tmp_path / "out", [platform], named, wheels)
        return tmp_path / "out" / platform, report

    return run


def manifest_of(folder):
    return json.loads((folder / "runtime.json").read_text())


def linked(folder, platform, name, needs=None, *flags):
    """A library of that name, which links to another."""
    target = next(it for it in loader.TARGETS.values() if f".{platform}." in it.library)
    source, own = folder / "source.c", name.replace(".", "_")
    call = f"{needs.name.replace('.', '_')}()" if needs else "0"
    source.write_text(
        '#include "godot_abi.h"\n'
        + (f"int {call[:-2]}(void);\n" if needs else "")
        + f"EXPORTED int {own}(void) {{ return {call}; }}\n"
        + "int DllMainCRTStartup(void) { return 1; }\n"
    )
    naming = {"linux": f"-Wl,-soname,{name}", "macos": f"-Wl,-install_name,@rpath/{name}"}
    options = [naming.get(platform.partition(".")[0], f"-Wl,--out-implib,{folder / name}.lib")]
    if needs:
        options.append(f"{needs}.lib" if "windows" in platform else str(needs))
    loader.compile_library([source], folder / name, target, options=[*options, *flags])
    return folder / name


def test_each_loader_is_built_for_its_platform_and_needs_only_the_system():
    built = {read_binary(path).platforms[0]: path for path in loader.build()}
    assert sorted(built) == sorted(PLATFORMS)
    for platform, path in built.items():
        assert f".{platform}." in path.name
        assert b"kompute_initialize" in path.read_bytes()
        system = ("libc.so", "libdl.so", "KERNEL32", "api-ms-win-crt", "/usr/lib/libSystem")
        needs = read_binary(path).needs
        assert needs
        assert all(name.startswith(system) for name in needs)


@pytest.mark.parametrize(
    ("layout", "platform", "libpython", "paths"),
    [
        (archives.standalone, "linux.arm64", "libpython3.99.so.1.0", "python._pth"),
        (archives.standalone, "macos.arm64", "libpython3.99.dylib", "python._pth"),
        (archives.standalone, "windows.arm64", "python399.dll", "python399._pth"),
        (archives.embeddable, "windows.x86_64", "python399.dll", "python399._pth"),
    ],
)
def test_every_layout_becomes_the_same_bundle(
    assemble, tmp_path, layout, platform, libpython, paths
):
    archives.wheels(tmp_path / "wheels", *archives.WHEEL_TAGS)
    folder, report = assemble(platform, layout(tmp_path, platform))
    manifest = manifest_of(folder)
    names = set(manifest["sizes"])
    assert report.warnings == []
    assert manifest["libraries"] == [libpython]
    assert (folder / paths).read_text().split() == ["lib", "modules", "packages/python3.99"]
    assert {name.rstrip("c") for name in names if name.startswith("lib/")} == {
        "lib/os.py",
        "lib/encodings/utf_8.py",
    }
    assert [name.partition(".")[0] for name in names if "modules/" in name] == ["modules/select"]
    packages = folder / "packages/python3.99"
    owners = ["cffi", "kpcore", "numpy", "safetensors", "vulkan"]
    assert sorted(path.name for path in packages.iterdir()) == owners
    assert read_binary(next(packages.glob("numpy/_native.*"))).platforms == (platform,)
    assert not [name for name in names if "/tests/" in name or "godot_install" in name]
    assert {"bridge/boot.py", "licenses/python/LICENSE.txt"} <= names
    assert {f"licenses/packages/{owner}/LICENSE.txt" for owner in owners} <= names


@pytest.mark.parametrize(
    ("platform", "suffix", "module", "shelf"),
    [
        ("linux.arm64", "so", "lib/python3.99/lib-dynload/_ctypes.so", "lib"),
        ("macos.arm64", "dylib", "lib/python3.99/lib-dynload/_ctypes.so", "lib"),
        ("windows.x86_64", "dll", "DLLs/_ctypes.pyd", "DLLs"),
    ],
)
def test_libraries_come_along_in_the_order_to_load_them(
    assemble, tmp_path, platform, suffix, module, shelf
):
    deep = linked(tmp_path, platform, f"libdeep.{suffix}")
    near = linked(tmp_path, platform, f"libnear.{suffix}", deep)
    rpath = ["-Wl,-rpath,/home/builder/lib"] if "linux" in platform else []
    user = linked(tmp_path, platform, f"user.{suffix}", near, *rpath)
    files = {module: user.read_bytes(), f"{shelf}/{near.name}": near.read_bytes()}
    with pytest.raises(KomputeError, match=rf"libnear.{suffix} needs .*libdeep.{suffix}"):
        assemble(platform, archives.standalone(tmp_path, platform, **files))

    files[f"{shelf}/{deep.name}"] = deep.read_bytes()
    folder, report = assemble(platform, archives.standalone(tmp_path, platform, **files))
    assert manifest_of(folder)["libraries"][:-1] == [deep.name, near.name]
    assert f"No licence was found for {deep.name}, {near.name}" in report.warnings[0]
    shipped = read_binary(next(folder.glob("modules/_ctypes.*")))
    assert ("/home/builder/lib" in read_binary(user).search_path) == bool(rpath)
    assert (shipped.needs, shipped.search_path) == (read_binary(user).needs, ())


def test_pip_fetches_the_platforms_wheels(assemble, tmp_path, monkeypatch):
    shelf = archives.wheels(tmp_path / "shelf", FOREIGN, "macos.arm64", minor=13)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(shelf))
    folder, _ = assemble(FOREIGN, archives.embeddable(tmp_path, FOREIGN, 13), wheels=None)
    assert (folder / "packages/python3.13/cffi/_native.pyd").exists()
    with pytest.raises(KomputeError, match=r"could not fetch .* `pip download .*win_amd64"):
        assemble(FOREIGN, archives.embeddable(tmp_path, FOREIGN, 12), wheels=None)


def test_the_newest_wheel_that_suits_is_taken(assemble, tmp_path):
    shelf = archives.wheels(tmp_path / "wheels", FOREIGN)
    archives.wheel(shelf, "numpy", "cp399-cp399-win_amd64", {"numpy/new.py": ""}, "10.0")
    archives.wheel(shelf, "numpy", "cp398-cp398-win_amd64", {"numpy/other.py": ""}, "11.0")
    archives.wheel(shelf, "numpy", "cp399-cp399t-win_amd64", {"numpy/threaded.py": ""}, "12.0")
    folder, _ = assemble(FOREIGN, archives.embeddable(tmp_path, FOREIGN))
    assert [path.name for path in folder.glob("packages/*/numpy/*")] == ["new.py"]


def test_another_platforms_zip_serves_as_its_archive_or_unpacked(tmp_path):
    shelf = archives.wheels(tmp_path / "wheels", FOREIGN)
    archives.wheel(shelf, "onnx", "py3-none-any", {"onnx/__init__.py": ""})
    made = zip_addon.build(tmp_path, FOREIGN, archives.embeddable(tmp_path, FOREIGN), shelf)
    shutil.unpack_archive(made, tmp_path / "project")
    addon = tmp_path / "project/addons/kompute"
    assert list(addon.glob("runtime/*/packages/*/onnx"))
    assert bundle.assemble(loader.ADDON, tmp_path / "named", [FOREIGN], [made]).warnings == []
    bundle.assemble(addon, tmp_path / "found", [FOREIGN])
    named, found = (manifest_of(tmp_path / name / FOREIGN) for name in ("named", "found"))
    assert named == found
    assert "packages/python3.99/numpy/_native.pyd" in named["sizes"]
    assert not [name for name in named["sizes"] if "python3.99/onnx" in name]


def cut_short(folder):
    archive = archives.standalone(folder, FOREIGN)
    archive.write_bytes(archive.read_bytes()[:9000])
    return archive


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda folder: None, "no Python for windows.x86_64.*Python Archive"),
        (lambda folder: folder / "absent.zip", "absent.zip does not exist"),
        (lambda folder: ROOT / "LICENSE", "not a sound .zip or .tar.gz"),
        (cut_short, "not a sound .zip or .tar.gz"),
        (lambda it: archives.write_tar(it / "a.tar.gz", {"a": b""}), "no shared library of Python"),
        (lambda it: archives.write_tar(it / "a.tar.gz", {"../a": b""}), "outside the destination"),
        (lambda it: archives.standalone(it, "macos.arm64"), "for macos.arm64, and one for windows"),
        (lambda it: archives.standalone(it, FOREIGN, 10), "3.10, and 3.11 or later"),
        (lambda it: archives.standalone(it, FOREIGN, 98), "no wheel of numpy for Python 3.98"),
        (lambda it: archives.standalone(it, FOREIGN, **{"python399.dll": b"MZ"}), "is damaged"),
        (
            lambda it: archives.standalone(it, FOREIGN, **{"Lib/encodings/utf_8.py": None}),
            "without its standard library",
        ),
    ],
)
def test_an_archive_that_will_not_do_leaves_the_last_bundle_alone(
    assemble, tmp_path, make, message
):
    folder, _ = assemble(FOREIGN, archives.embeddable(tmp_path, FOREIGN))
    before = manifest_of(folder)
    with pytest.raises(KomputeError, match=message):
        assemble(FOREIGN, make(tmp_path))
    assert manifest_of(folder) == before


def test_terminfo_links_that_loop_on_a_macs_disk_are_not_unpacked(assemble, tmp_path):
    """There N/ and n/ are one folder, so the link leads to itself. Here it is made to."""
    with tarfile.open(archives.standalone(tmp_path, "linux.arm64")) as plain:
        files = [(entry, plain.extractfile(entry).read()) for entry in plain]
    link = tarfile.TarInfo("python/share/terminfo/n/ncr260vt300wpp")
    link.type, link.linkname = tarfile.SYMTYPE, "../n/ncr260vt300wpp"
    with tarfile.open(tmp_path / "looping.tar.gz", "w:gz") as archive:
        for entry, content in [(link, b""), (tarfile.TarInfo(link.name), b""), *files]:
            archive.addfile(entry, io.BytesIO(content))
    folder, _ = assemble("linux.arm64", tmp_path / "looping.tar.gz")
    assert manifest_of(folder)["python"] == "3.99"


def test_other_mistakes(assemble, tmp_path):
    with pytest.raises(KomputeError, match=r"cannot be shipped for linux\.rv64.*Runtime to None"):
        assemble("linux.rv64", None)
    with pytest.raises(KomputeError, match=r"folder of wheels .* does not exist"):
        assemble(this_platform(), None, wheels=tmp_path / "absent")


def test_only_a_bundle_is_discarded(assemble, tmp_path):
    folder, _ = assemble(FOREIGN, archives.embeddable(tmp_path, FOREIGN))
    bundle.discard(tmp_path / "wheels")
    bundle.discard(folder)
    assert (tmp_path / "wheels").exists()
    assert not folder.exists()


def test_the_addon_carries_the_projects_licence():
    assert (loader.ADDON / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
