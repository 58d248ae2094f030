"""What can be baked, and where a Godot project keeps it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from kpcore import inputs
from kpcore.bake import checks, network, policy, source, text
from kpcore.bake.built_in import add_built_in
from kpcore.bake.file import Baked
from kpcore.errors import InputError, StorageError
from kpcore.files import read_file, write_atomically
from kpcore.linear.storage import KIND as LOGISTIC
from kpcore.modelfile import ModelFile, read_model_file
from kpcore.nn.storage import KIND as NETWORK
from kpcore.rl.settings import Settings
from kpcore.rl.storage import KIND as POLICY

FOLDER = "kompute_plans"
BUILT_IN = {"kind": "builtin"}


_BAKERS: dict[str, Callable[[Baked, bytes], None]] = {
    "builtin": add_built_in,
    "start": source.add_start,
    "predict": network.add_prediction,
    "carry": network.add_carrying,
    "train": network.add_training,
    "text": text.add_text,
    "act": policy.add_acting,
    "learn": policy.add_learning,
}


def bake(request: Mapping[str, str], model: bytes = b"") -> bytes:
    """The `.kpplan` file for a request. `model` is the `.kpmodel` that the request is about."""
    if request.get("kind") not in _BAKERS:
        raise InputError(f"There is no plan of kind {request.get('kind')!r}. Upgrade kpcore.")
    baked = Baked(dict(request))
    _BAKERS[request["kind"]](baked, model)
    return baked.to_bytes()


def bake_again(content: bytes, name: str = "The file") -> bytes:
    """A `.kpplan` of any version, as this kpcore would bake it."""
    old = Baked.from_bytes(content, name, any_version=True)
    with checks.reading(name):
        kept = old.blobs.get("model", b"")
        return bake(old.request, kept and source.restored(kept))


def bake_project(
    project: str | os.PathLike[str],
    models: Iterable[str | os.PathLike[str]] = (),
    *,
    batch_sizes: Sequence[int] = (),
) -> list[Path]:
    """Bake the built-in plans and each model's, and bring those already there up to date.

    A model gets plans that predict, and plans that train for each of `batch_sizes`. It returns
    the files, and writes none unless all could be baked.
    """
    if not os.path.isfile(Path(project, "project.godot")):
        raise InputError(f"{project} holds no project.godot. Give the folder of a Godot project.")
    folder = Path(project, FOLDER)
    files = {folder / name_of(BUILT_IN): bake(BUILT_IN)}
    for path in map(Path, models):
        file = read_model_file(path)
        contents = [(file, read_file(path))]
        if batch_sizes and _can_train(file) and file.model.get("kind") == NETWORK:
            contents += [(own, source.content(own)) for own in network.variants(file, str(path))]
        for model, content in contents:
            for request in requests(model, batch_sizes):
                if (target := folder / name_of(request)) not in files:
                    files[target] = bake(request, content)
    for path in sorted(set(folder.glob("*.kpplan")) - files.keys()):
        files[path] = bake_again(read_file(path), str(path))
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise StorageError(f"Could not make {folder}: {error.strerror}.") from error
    for path, content in files.items():
        write_atomically(path, content)
    return list(files)


def requests(file: ModelFile, batch_sizes: Sequence[int]) -> Iterator[dict[str, str]]:
    """What the addon asks for to use a model, and to train it with otherwise usual settings."""
    if not isinstance(file.model, dict) or file.model.get("kind") == LOGISTIC:
        return
    is_policy, model = file.model.get("kind") == POLICY, {"model": source.architecture(file)}
    yield {"kind": "act" if is_policy else "predict"} | model
    usual = {name: str(getattr(Settings, name)) for name in policy.SIZES}
    for size in batch_sizes if _can_train(file) else ():
        rest = {"kind": "learn", **usual} if is_policy else {"kind": "train", "frozen": ""}
        yield rest | model | {"batch_size": str(inputs.as_count("A batch size", size))}


def _can_train(file: ModelFile) -> bool:
    return isinstance(file.model, dict) and not file.model.get("compressed")


def name_of(request: Mapping[str, str]) -> str:
    """addons/kompute/executors/baked/library.gd gives the same names."""
    lines = "\n".join(f"{key}={request[key]}" for key in sorted(request.keys() - {"kind"}))
    digest = "-" + hashlib.sha256(lines.encode()).hexdigest()[:16] if lines else ""
    return f"{request['kind']}{digest}.kpplan"
