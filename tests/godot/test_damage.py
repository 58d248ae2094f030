"""With no Python, a damaged file works or is refused. The cases themselves are in cases/.

The harness fails on anything that Godot logs but the addon's own errors, and on a crash or a hang.
"""

import io
import json
import random
import zlib
from dataclasses import replace

import numpy as np
import pytest
from faults.fuzzing import damaged_copies, mutated, scrambled, signed
from faults.test_fuzz_plans import sealed, with_mutated_manifest
from faults.test_limits import KERNELS
from godot.renderer import VALIDATED, with_fixtures
from support import FIXTURES, saved

import kpcore
from kpcore import nn
from kpcore.bake.file import _HEADER, Baked
from kpcore.graph.value import OPERATORS
from kpcore.modelfile import DATA_FORMAT, FORMAT, read_model_file

# Godot itself logs the second for a vast number in JSON, before the addon refuses the file.
REFUSALS = [r"^ERROR: Kompute\w+[ :].*\.$", "Exponent too high"]
NODES = {
    "logistic": "logistic",
    "binary": "logistic",
    "policy": "brain",
    "imported": "network",
    "imported-dense": "network",
    "network": "network",
}


def stored(name, extension="kpmodel"):
    return (FIXTURES / f"{name}-v1.{extension}").read_bytes()


def dense():
    layers = [nn.FourierFeatures(3, 2), nn.Linear(4, 5), nn.LayerNorm(5), nn.GELU(), nn.Dropout()]
    return saved(nn.Sequential(*layers, nn.Linear(5, 3), nn.Softmax(), device="cpu"))


def with_header(content, change):
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.dumps(change(json.loads(content[8:end]))).encode()
    return len(header).to_bytes(8, "little") + header + content[end:]


def damaged_containers(content, seeds):
    for seed in seeds:
        chance = random.Random(seed)
        yield seed, scrambled(content, chance)
        yield f"{seed}h", with_header(content, lambda header, by=chance: mutated(header, by))


def try_all(project, groups, device="auto", batch=2000, **options):
    """Each file's answer or refusal. A group is its use in damage.gd, a name and its files."""
    (folder := project.folder / "odd").mkdir()
    for use, name, cases in groups:
        for seed, content in cases:
            (folder / f"{use}.{name}.{seed}").write_bytes(content)
    with_fixtures(project)
    answers = {}
    # In batches, so that the harness's time limit is only ever met by a hang.
    for first in range(0, len(list(folder.iterdir())), batch):
        project.case("damage", "all", device, first, batch, tolerated=REFUSALS, **options)
        answers |= json.loads((project.folder / "answers.json").read_text())
    return answers


def assert_some_worked(answers, groups):
    for use, name, _ in groups:
        own = [value for key, value in answers.items() if key.startswith(f"{use}.{name}.")]
        assert {isinstance(value, str) for value in own} == {True, False}, name


def test_models_and_data_sets(project, seeds):
    usual, words = seeds(40, 300), sorted(OPERATORS)
    groups = [(NODES[key], key, damaged_copies(stored(key), FORMAT, usual, words)) for key in NODES]
    groups += [
        ("network", "dense", damaged_copies(dense(), FORMAT, seeds(120, 900), words)),
        ("assigned", "policy", damaged_copies(stored("policy"), FORMAT, usual, words)),
        ("network", "container", damaged_containers(stored("baked"), usual)),
        *(
            ("dataset", name, damaged_copies(stored(name, "kpdata"), DATA_FORMAT, usual))
            for name in ("dataset", "numbers")
        ),
    ]
    answers = try_all(project, groups)
    assert_some_worked(answers, [one for one in groups if one[1] not in ("imported", "network")])
    compared = 0
    for name, found in answers.items():
        if isinstance(found, list) and name.startswith(("logistic", "network")):
            # The operator "noise" hashes its input, so results that round differently disagree.
            if b"noise" in (project.folder / "odd" / name).read_bytes():
                continue
            try:
                model = kpcore.load(project.folder / "odd" / name, "cpu")
                shape = getattr(model, "input_shape", None) or [model.n_features_in_]
                predict = model.predict if name.startswith("network") else model.predict_proba
                wanted = predict(np.arange(np.prod(shape)).reshape(1, *shape) % 3)
            except kpcore.KomputeError:
                continue
            np.testing.assert_allclose(found, wanted.ravel(), rtol=1e-3, atol=1e-4, err_msg=name)
            compared += 1
    assert compared > len(usual) / 2


@pytest.mark.usefixtures("xvfb")
def test_what_reaches_the_renderer(project, seeds, full):
    """Another graph finds no plan, so only the description and the tensors are damaged."""

    def copies(name):
        whole = read_model_file(FIXTURES / f"{name}-v1.kpmodel")
        for seed, content in damaged_copies(stored(name), FORMAT, seeds(20, 160)):
            if read_model_file(io.BytesIO(content)).graph == whole.graph:
                yield seed, content

    groups = [("training", "baked", [*copies("baked"), ("merged", with_merged_names())])]
    if full:
        groups += [(NODES[name], name, copies(name)) for name in ("binary", "policy")]
        samples = damaged_copies(stored("numbers", "kpdata"), DATA_FORMAT, seeds(0, 100))
        groups.append(("samples", "numbers", samples))
    answers = try_all(project, groups, "renderer", 200, engine=VALIDATED, window=True)
    assert_some_worked(answers, groups)
    assert "not those that its plans" in answers["training.baked.merged"]


def test_plans_and_shaders(project, seeds):
    content = (FIXTURES / "baked-v4.kpplan").read_bytes()
    baked, packed = Baked.from_bytes(content, ""), content[_HEADER.size :]
    body = zlib.decompress(packed)
    shaders = [path.read_bytes() for path in KERNELS if path.stat().st_size < 9000]

    def plans():
        for seed in seeds(40, 400):
            chance = random.Random(seed)
            yield seed, with_mutated_manifest(body, chance)
            plan = json.dumps(mutated(json.loads(baked.blobs["plan/predict 1"]), chance)).encode()
            blobs = baked.blobs | {"plan/predict 1": plan}
            yield f"{seed}p", replace(baked, blobs=blobs).to_bytes()
            yield f"{seed}s", scrambled(content, chance)

    def spirv():
        for seed in seeds(150, 1500):
            chance = random.Random(seed)
            yield seed, scrambled(chance.choice(shaders), chance)

    groups = [("plan", "baked", plans()), ("shader", "kernel", spirv())]
    assert_some_worked(try_all(project, groups), groups)


def network(nodes, shape=(3,), tensors=None, **about):
    """Each node is an operator, the numbers of its inputs and its attributes. Node 0 is the row."""
    graph = {
        "inputs": [{"name": "0", "dtype": "float32", "shape": ["rows", *shape]}],
        "nodes": [
            {"op": op, "inputs": list(map(str, given)), "output": str(at), "attributes": settings}
            for at, (op, given, settings) in enumerate(nodes, 1)
        ],
        "outputs": [str(len(nodes))],
    }
    model = {"kind": "network", "parameters": [], "layers": []} | about
    return signed(FORMAT, {"graph": graph, "model": model}, tensors or {})


def changed(name, tensors=None, **about):
    file = read_model_file(FIXTURES / f"{name}-v1.kpmodel")
    parts = {"graph": file.graph, "model": file.model | about}
    return signed(FORMAT, parts, file.tensors | (tensors or {}))


def samples(rows, targets, labels=()):
    about = {"labels": list(labels), "capacity": 10, "ring": False}
    tensors = {"rows": np.float32(rows), "targets": np.float32(targets)}
    return signed(DATA_FORMAT, {"dataset": about}, tensors)


def with_merged_names():
    """Its names and shapes, written out in a row, are those of the model that has plans."""
    file = read_model_file(FIXTURES / "baked-v1.kpmodel")
    tensors = dict(file.tensors)
    del tensors["linear_1.bias"]
    tensors["linear_1.bias[8]linear_1.weight"] = tensors.pop("linear_1.weight")
    parts = {"graph": file.graph, "model": file.model | {"parameters": list(tensors)}}
    return signed(FORMAT, parts, tensors)


def with_stray_choices():
    """Its graph no longer keeps the first action among its choices."""
    return changed("policy", {"constant5": np.float32([1000])})


def with_port(**changes):
    baked = Baked.from_bytes((FIXTURES / "baked-v4.kpplan").read_bytes(), "")
    plan = json.loads(baked.blobs["plan/predict 1"])
    plan["ports"]["x"] |= changes
    blobs = baked.blobs | {"plan/predict 1": json.dumps(plan).encode()}
    return replace(baked, blobs=blobs).to_bytes()


def test_files_that_are_made_to_harm(project):
    relu, ones = ("relu", [0], {}), np.ones(1 << 18, np.float32)
    doubling = [("concatenate", [at, at], {"axis": 1}) for at in range(40)]
    wide = network([relu], tensors={"w": ones})
    shared = with_header(wide, lambda header: header | {str(n): header["w"] for n in range(2000)})
    nested = json.loads("[" * 600 + "]" * 600)
    vast = [{"name": str(index), "size": 2**24} for index in range(40)]
    cases = [
        ("network", shared, "overlap"),
        ("network", network([relu], note="x" * (33 << 20)), "header.*limit"),
        ("network", network([relu], note=nested), "not JSON"),
        ("network", network([relu] * 10_001), "limit of 10000 operators"),
        ("network", network([relu], [2**31]), "limit of .* in a row"),
        ("network", network([relu], [2**32, 2**32, 3]), "limit of .* in a row"),
        ("network", network([relu], [2**27]), "multiply-adds a row"),
        ("network", network([("", [0], {})]), 'operator ""'),
        ("network", network(doubling), "multiply-adds a row"),
        ("network", network([("add", "ww", {})] * 999, tensors={"w": ones}), "multiply-adds a row"),
        ("network", network([("reshape", [0], {"shape": [1] * 2000 + [3]})]), "reshape"),
        ("network", network([("reshape", [0], {"shape": [2**32 + 1, 2**32 - 1, -3]})]), "reshape"),
        ("logistic", changed("binary", {"variance": np.float32([1, -1])}), "negative"),
        ("brain", changed("policy", {"spread": np.float32([99, 0])}), "far too large"),
        ("brain", changed("policy", {"input.scale": np.float32([-1, 1])}), "negative"),
        ("brain", changed("policy", observations=[{"name": "x", "size": 2**25}]), "observations"),
        ("assigned", changed("policy", observations=vast), "do not fit its graph"),
        ("assigned", changed("policy", actions=vast), "actions"),
        ("brain", with_stray_choices(), "outside its bounds"),
        ("dataset", samples([[np.nan]], [[0]]), "finite"),
        ("dataset", samples([[1]], [[0]], "aa"), "labels"),
        ("plan", sealed(zlib.compress(bytes(8)), 2**32 - 1), "claims"),
        ("plan", sealed(zlib.compress(bytes(8)), 2**29), "claims"),
        ("plan", with_port(type="arena"), "damaged"),
        ("plan", with_port(bounds=["value", 0, 1]), "damaged"),
        ("plan", with_port(pitch="wide"), "damaged"),
    ]
    (folder := project.folder / "odd").mkdir()
    for index, (use, content, _) in enumerate(cases):
        (folder / f"{use}.{index}").write_bytes(content)
    (folder / "dataset.empty").write_bytes(samples(np.ones((0, 2)), np.ones((0, 1)), "ab"))
    with (folder / "network.vast").open("wb") as sparse:
        sparse.truncate((16 << 30) + 1)
    wanted = {f"{use}.{index}": cause for index, (use, _, cause) in enumerate(cases)}
    wanted["network.vast"] = "limit of 16 GiB"
    (project.folder / "causes.json").write_text(json.dumps(wanted))
    try:
        with_fixtures(project).case("damage", "refusals", tolerated=REFUSALS)
    finally:
        (folder / "network.vast").unlink()


def test_no_file_brings_a_script(project):
    with_fixtures(project).case("damage", "scripts_are_not_run", tolerated=REFUSALS)
