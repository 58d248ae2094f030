@tool
extends RefCounted
## The architectures that training may give a network: with scaling, and with a wider input.
##
## The editor bakes them ahead, so that a game without Python has their plans.

const Floats := preload("../../values/floats.gd")
const ModelFile := preload("../../files/model_file.gd")
const Safetensors := preload("../../files/safetensors.gd")
## An input that named rows outgrow gets this many values, or a larger power of two.
const LEAST_WIDTH := 32


## All that training may make of a model, whatever its samples are. [param about] is what
## Executor.normalized gives. kpcore/bake/network.py finds the same.
static func all_of(file: ModelFile, about: Dictionary, normalize: Variant) -> Array[ModelFile]:
	var is_forced: bool = normalize is bool and normalize
	var is_ours := file.samples >= 0 or ModelFile.Checks.STATISTICS[0] in file.tensors
	var found: Array[ModelFile] = [with_scaled_input(file, about) if is_forced else file]
	if is_forced or (normalize and is_ours):
		found.append(scaled(file, about))
	if (file.samples == 0 or file.features.names) and about.first:
		var width := width_for(file.architecture.summary.row_size + 1)
		found.append(widened(found[-1], about.first[0], width))
	return found


## With all the scaling that it can have, set so as to change nothing.
static func scaled(file: ModelFile, about: Dictionary) -> ModelFile:
	return _with_statistics(file, about.graph, about.tensors)


## Players may hold saved models that have no other scaling.
static func with_scaled_input(file: ModelFile, about: Dictionary) -> ModelFile:
	var shapes: Dictionary = about.tensors.duplicate()
	for name in ModelFile.Checks.TARGET_STATISTICS:
		shapes.erase(name)
	return _with_statistics(file, about.input_graph, shapes)


static func width_for(features: int) -> int:
	return maxi(LEAST_WIDTH, nearest_po2(features))


## With an input of [param wanted] values. [param weight] names the first layer's, whose new rows
## are zeros.
static func widened(file: ModelFile, weight: String, wanted: int) -> ModelFile:
	var width: int = file.tensors[weight].shape[0]
	var units: int = file.tensors[weight].shape[1]
	var zeros := Floats.filled((wanted - width) * units).to_byte_array()
	var changed := {
		weight: Safetensors.Tensor.new([wanted, units], file.tensors[weight].data + zeros)
	}
	for name in ModelFile.Checks.STATISTICS:
		if name in file.tensors:
			var more := Floats.filled(wanted - width, _neutral(name)).to_byte_array()
			changed[name] = Safetensors.Tensor.new([1, wanted], file.tensors[name].data + more)
	var layers: Array = file.architecture.description.get("layers", []).duplicate(true)
	if layers and layers[0] is Dictionary:
		var said := str(layers[0].get("description"))
		layers[0].description = said.replace("in_features=%d," % width, "in_features=%d," % wanted)
	var graph := file.architecture.graph.replace('["rows", %d]' % width, '["rows", %d]' % wanted)
	return file.with_graph(graph, changed, layers)


static func _with_statistics(file: ModelFile, graph: String, shapes: Dictionary) -> ModelFile:
	var added := {}
	for name: String in shapes:
		if name not in file.tensors:
			var values := Floats.filled(Floats.count(shapes[name]), _neutral(name))
			added[name] = Safetensors.Tensor.new(shapes[name], values.to_byte_array())
	return file.with_graph(graph, added) if added else file


static func _neutral(statistic: String) -> float:
	return 1.0 if statistic.ends_with(".scale") else 0.0
