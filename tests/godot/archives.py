"""Stand-ins for other platforms' Pythons and wheels, in their real layouts.

The addon's own cross-compiled loaders play the libraries, so their headers are real.
"""

import io
import tarfile
import zipfile

from devkit import loader

WHEEL_TAGS = {
    "linux.arm64": "manylinux_2_27_aarch64.manylinux_2_28_aarch64",
    "windows.x86_64": "win_amd64",
    "windows.arm64": "win_arm64",
    "macos.x86_64": "macosx_10_13_x86_64",
    "macos.arm64": "macosx_11_0_arm64",
}
STANDARD_LIBRARY = ["os.py", "encodings/utf_8.py", "test/test_os.py", "tkinter/ttk.py"]


def library(platform):
    return next(path for path in loader.build() if f".{platform}." in path.name).read_bytes()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write_tar(path, files):
    with tarfile.open(path, "w:gz", compresslevel=0) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


def standalone(folder, platform, minor=99, **extra):
    """As python-build-standalone's install_only archives are laid out."""
    binary = library(platform)
    if platform.startswith("windows"):
        files = {f"Lib/{name}": b"" for name in STANDARD_LIBRARY} | {"LICENSE.txt": b"PSF"}
        binaries = [f"python3{minor}.dll", "python3.dll", "DLLs/select.pyd", "DLLs/_ssl.pyd"]
    else:
        lib, suffix = f"lib/python3.{minor}", "so.1.0" if "linux" in platform else "dylib"
        files = {f"{lib}/{name}": b"" for name in STANDARD_LIBRARY} | {f"{lib}/LICENSE.txt": b"PSF"}
        modules = [f"{lib}/lib-dynload/{name}.cpython.so" for name in ("select", "_ssl")]
        binaries = [f"lib/libpython3.{minor}.{suffix}", *modules]
    files |= dict.fromkeys(binaries, binary) | extra
    inside = {f"python/{name}": content for name, content in files.items() if content is not None}
    return write_tar(folder / f"cpython-{platform}-install_only.tar.gz", inside)


def embeddable(folder, platform, minor=99):
    """As the embeddable zip for Windows is laid out."""
    binaries = [f"python3{minor}.dll", "python3.dll", "select.pyd", "_ssl.pyd", "libssl-3.dll"]
    files = dict.fromkeys(binaries, library(platform)) | {"LICENSE.txt": b"PSF"}
    files[f"python3{minor}.zip"] = zipped({f"{name}c": b"" for name in STANDARD_LIBRARY})
    files[f"python3{minor}._pth"] = f"python3{minor}.zip\n.\n"
    path = folder / "python-embed.zip"
    path.write_bytes(zipped(files))
    return path


def wheel(folder, name, tag, files, version="9.0", requires=()):
    about = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files = files | {
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{about}/WHEEL": f"Wheel-Version: 1.0\nTag: {tag}\n",
        f"{about}/licenses/LICENSE": name,
    }
    files[f"{about}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{about}/RECORD"])
    folder.mkdir(exist_ok=True)
    (folder / f"{name}-{version}-{tag}.whl").write_bytes(zipped(files))


def wheels(folder, *platforms, minor=99):
    wheel(folder, "vulkan", "py3-none-any", {"vulkan/__init__.py": ""}, requires=["cffi (>=1.10)"])
    for platform in platforms:
        suffix = "pyd" if platform.startswith("windows") else "so"
        for name in ("numpy", "cffi", "safetensors"):
            python = "cp38-abi3" if name == "safetensors" else f"cp3{minor}-cp3{minor}"
            files = {f"{name}/__init__.py": "", f"{name}/tests/test_it.py": ""}
            files[f"{name}/_native.{suffix}"] = library(platform)
            optional = ["pytest; extra == 'test'"]
            wheel(folder, name, f"{python}-{WHEEL_TAGS[platform]}", files, requires=optional)
    return folder
