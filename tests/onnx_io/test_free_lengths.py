"""Every operator with its inputs' axes set free, against the same operator on plain numbers."""

import contextlib
import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from onnx_io.test_node_cases import as_array, cases
from onnx_kit import assert_same, loaded

from kpcore.compiler.buckets import FreeGraph
from kpcore.errors import InputError, ModelFileError
from kpcore.graph.lengths import Lengths, names_in
from kpcore.graph.value import evaluate, length_variables
from kpcore.onnx.operators.forms import form_for
from kpcore.onnx.operators.lowering import computed, stored
from kpcore.onnx.operators.split import Split
from kpcore.onnx.operators.tensor import is_exact, known


def by_padding(program, form, weights, arrays, lengths):
    """With room to spare on each axis, which is filled with NaN."""
    split = Split.of(program, form)
    if not all(is_exact(arrays[name]) for name in split.sent):
        return None  # A model gives such a call to numpy.
    graph = FreeGraph(form.inputs, split.values, split.inexact)
    padded = graph.padded({name: size + 3 for name, size in lengths.by_name.items()})
    given = dict(weights)
    for name in split.sent:
        given[name] = np.full(padded.inputs[name], np.nan, np.float32)
        given[name][tuple(map(slice, arrays[name].shape))] = arrays[name]
    values = [*padded.outputs.values(), *filter(None, [padded.inexact])]
    for name, value in length_variables(values).items():
        given[name] = np.float32(lengths[value.attributes["length"]])
    with np.errstate(all="ignore"):
        found = evaluate(values, given)
    if padded.inexact and found.pop().any():
        return None
    shapes = (lengths.shape(value.shape) for value in split.values.values())
    cropped = (array[tuple(map(slice, own))] for array, own in zip(found, shapes, strict=True))
    return split.finish(dict(zip(split.values, cropped, strict=True)), arrays, weights, lengths)


def resized(array, shape):
    for axis, size in enumerate(shape):
        array = array.take(np.arange(size), axis, mode="wrap") if array.size else array
    return array


def count_checks(case):
    """The number of sets of lengths at which one form of it was compared."""
    try:
        network = loaded(case.model)._network
    except ModelFileError:
        return 0
    structure, source = network.structure, network.structure.source
    if source.keyed() is not source:
        return 0
    # With no shapes in the file, all the axes of one size get one free length.
    program = replace(source, inputs=tuple(port._replace(shape=None) for port in source.inputs))
    arrays = {p.name: as_array(x) for p, x in zip(source.inputs, case.data_sets[0][0], strict=True)}
    form = form_for(program, structure.tensors(), arrays)
    first = form.lengths_of({name: array.shape for name, array in arrays.items()}).by_name
    names, count = names_in(*itertools.chain(*form.inputs.values())), 0
    if not names or Split.of(program, form).rest:
        return 0
    changes = [{}, *({name: size} for name in names for size in (1, first[name] + 2))]
    for lengths in (Lengths(first | change) for change in changes):
        shapes = {name: lengths.shape(shape) for name, shape in form.inputs.items()}
        if form.broken_condition(lengths) or min(itertools.chain(*shapes.values())) < 1:
            continue
        given = arrays | {name: resized(arrays[name], shape) for name, shape in shapes.items()}
        found = expected = None
        with contextlib.suppress(InputError):
            found = by_padding(program, form, network.weights, given, lengths)
        tensors = stored(program, {**structure.constants, **network.weights})
        tensors |= {name: known(array) for name, array in given.items()}
        with contextlib.suppress(InputError):
            expected = computed(program.runnable, tensors, program.outputs)
        if found is not None:
            tolerance = 4e-3 if any(x.dtype == np.float16 for x in expected.values()) else 1e-4
            assert_same({name: found[name] for name in expected}, expected, tolerance)
            count += 1
    return count


@pytest.mark.timeout(1200)
def test_padding_changes_no_result(full):
    order = np.random.default_rng(1).permutation(len(cases()))[: None if full else 250]
    counts, failures = Counter(), {}
    for case in (cases()[index] for index in order):
        try:
            counts[count_checks(case) > 1] += 1
        except Exception as error:
            failures[case.name] = repr(error)[:300]
    print(counts)
    assert failures == {}
    assert counts[True] > len(order) / 2
