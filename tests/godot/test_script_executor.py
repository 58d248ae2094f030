"""Plain GDScript computes each operator of the table as its reference does."""

import base64
import json

import numpy as np
import script_programs
from graph.test_operators import EXTREMES, built
from graph.test_random_graphs import Builder
from graph_cases import BACKWARD, CASES

from kpcore.bake.plans import graph_json
from kpcore.graph.value import OPERATORS, ancestry, apply, evaluate, variable

ONLY_IN_GRADIENTS = {"conv2d_filters", "scatter", *BACKWARD}
STEPS_AND_TIES = ("maximum", "minimum", "equal", "mask", "relu", "round", "half", "sigmoid", "erf")


def encoded(array):
    return base64.b64encode(np.asarray(array, "<f4").tobytes()).decode()


def cases(seeds):
    for op in sorted(OPERATORS.keys() - ONLY_IN_GRADIENTS):
        made, arrays = built(op)
        yield from ((op, result, arrays) for result, _, _ in made)
    pair = [variable("a", (len(EXTREMES), 1)), variable("b", EXTREMES.shape)]
    for op in STEPS_AND_TIES:
        arrays = {"a": EXTREMES[:, None], "b": EXTREMES}
        yield f"{op} of extremes", apply(op, *pair[: len(CASES[op][0].inputs)]), arrays
    for seed in seeds:
        builder = Builder(seed)
        yield from ((f"seed {seed}", result, builder.arrays) for result in builder.graph(10))


def test_every_operator_and_random_graphs(project, seeds):
    chosen, graphs = [], []
    for name, result, arrays in cases(seeds(30, 300)):
        if sum(value.size for value in ancestry([result])) < 200_000:
            graph = graph_json({"y": result}, lambda data: {"blob": encoded(data)})
            inputs = {key: encoded(arrays[key]) for key in graph["variables"]}
            graphs.append({"graph": graph, "inputs": inputs})
            chosen.append((name, result, arrays))
    assert {name for name, *_ in chosen} >= OPERATORS.keys() - ONLY_IN_GRADIENTS
    (project.folder / "graphs.json").write_text(json.dumps(graphs))
    project.case("operators", "all")
    found = np.fromfile(project.folder / "outputs.bin", "<f4")
    ends = np.cumsum([result.size for _, result, _ in chosen])
    assert len(found) == ends[-1]
    for (name, result, arrays), own in zip(chosen, np.split(found, ends[:-1]), strict=True):
        with np.errstate(all="ignore"):
            (wanted,) = evaluate([result], arrays)
        np.testing.assert_allclose(own, wanted.ravel(), rtol=2e-4, atol=2e-4, err_msg=name)


def test_the_graphs_that_it_carries_are_kpcores():
    assert script_programs.PATH.read_text("utf-8") == script_programs.text()
