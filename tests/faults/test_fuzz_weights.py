"""A model with damaged compressed weights works or is refused, and no kernel strays from them."""

import io
import random
from dataclasses import replace

import numpy as np
import pytest
from faults.fuzzing import damaged_copies, mutated, outcomes, signed
from faults.plans import assert_in_bounds
from google.protobuf import json_format
from graph_kit import compiled
from onnx_kit import loaded, quantized_files, tied
from support import reopened, saved

import kpcore
from kpcore.bake import bake, bake_again, source
from kpcore.bake.file import Baked
from kpcore.compiler.network.inference import compile_inference
from kpcore.compiler.target import Target
from kpcore.errors import ModelFileError
from kpcore.modelfile import FORMAT, read_model_file

FILES = quantized_files() | {"tied": (tied(), {"ids": np.arange(3)})}
SOURCES = {
    "float16": None,
    "dynamic": None,
    "blocks across": None,
    "4 bits": None,
    "int4 blocks": None,
    "int4 table": None,
    "tied": "int4",
}
WORDS = [
    "Cast",
    "DequantizeLinear",
    "Gather",
    "MatMul",
    "MatMulInteger",
    "Transpose",
    "kpcore.Widen",
]
WORDS += ["com.microsoft.MatMulNBits", "kpcore.IntegersToFloat"]


def use(model, inputs):
    """The kernels' twins index plain arrays, so they fail if a plan reaches past a buffer."""
    model.run(inputs)
    model.get_weights()
    network = model._network
    if any(step.op == "DynamicQuantizeLinear" for step in network.structure.source.steps):
        return  # Its rows affect each other.
    output = network.structure.output_for(3)
    assert_in_bounds(compile_inference([output], Target()), Target())
    compiled([output], {**network.weights, "x": next(iter(inputs.values()))}, "cpu")


@pytest.mark.parametrize("name", SOURCES)
def test_a_model_file(name, seeds):
    proto, inputs = FILES[name]
    content = saved(loaded(proto, weights=SOURCES[name]))
    cases = damaged_copies(content, FORMAT, seeds(40, 1500), WORDS)

    def use_file(own):
        use(kpcore.load(io.BytesIO(own), "cpu"), inputs)

    use_file(content)
    assert outcomes(cases, use_file)[1] > 0


@pytest.mark.filterwarnings("ignore:Bool value")
@pytest.mark.parametrize("name", SOURCES)
def test_an_onnx_file_in_each_format(name, seeds):
    proto, inputs = FILES[name]
    tree = json_format.MessageToDict(proto)
    for item in (item for node in tree["graph"]["node"] for item in node.get("attribute", ())):
        item["i"] = int(item["i"])
    for tensor in tree["graph"]["initializer"]:
        tensor["dims"] = list(map(int, tensor.get("dims", ())))

    def cases():
        for seed in seeds(30, 1000):
            chance = random.Random(seed)
            try:
                changed = json_format.ParseDict(mutated(tree, chance), type(proto)())
            except (json_format.ParseError, TypeError, AttributeError, OverflowError):
                continue
            yield seed, (changed, chance.choice([None, "float32", "float16", "int8", "int4"]))

    def use_import(case):
        use(reopened(loaded(case[0], weights=case[1])), inputs)

    use_import((proto, None))
    assert outcomes(cases(), use_import)[1] > 0


@pytest.mark.parametrize("number", [np.nan, np.inf])
def test_float16_weights_must_be_finite(number):
    file = read_model_file(io.BytesIO(saved(loaded(FILES["float16"][0]))))
    tensors = file.tensors | {"w": np.full_like(file.tensors["w"], number)}
    with pytest.raises(ModelFileError, match="w is not finite"):
        kpcore.load(io.BytesIO(signed(FORMAT, {"graph": file.graph, "model": file.model}, tensors)))


def test_a_plan_holds_no_weights_and_cannot_ask_for_vast_ones():
    content = saved(loaded(FILES["by column"][0]))
    plans = bake({"kind": "predict"}, content)
    baked = Baked.from_bytes(plans, "")
    assert len(baked.blobs["model"]) < len(content) / 10
    assert bake_again(plans) == plans
    kept = read_model_file(io.BytesIO(baked.blobs["model"]))
    vast = {**kept.tensors, "w": np.zeros((0, 1 << 20, 1 << 20), np.int8)}
    baked.blobs["model"] = source.content(replace(kept, tensors=vast))
    with pytest.raises(ModelFileError, match="beyond the limit"):
        bake_again(baked.to_bytes())


def test_the_architecture_follows_the_type_of_the_codes_but_not_their_values():
    file = read_model_file(io.BytesIO(saved(loaded(FILES["by column"][0]))))
    codes = file.tensors["w"]
    own, turned, unsigned = (
        source.architecture(replace(file, tensors={**file.tensors, "w": data}))
        for data in (codes, codes[::-1], codes.view(np.uint8))
    )
    assert own == turned != unsigned
