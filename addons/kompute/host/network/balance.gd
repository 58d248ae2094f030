@tool
extends RefCounted
## Evens out a network's first and last weights, which repeated changes of scaling drive apart.
##
## kpcore/nn/adapting.py does the same, and has the reasons.

const ModelFile := preload("../../files/model_file.gd")
const LOPSIDED := 32.0


## A model that predicts the same, with weights of like size in its first layer and its last.
## [param about] is what Executor.normalized gives.
static func evened(file: ModelFile, about: Dictionary, frozen: PackedStringArray) -> ModelFile:
	var names: Array = about.counterweights
	var is_frozen := func(name: String) -> bool: return name.get_basename() in frozen
	if names.is_empty() or (names + about.last).any(is_frozen):
		return file
	var first := largest(file, about.first[0])
	var last := largest(file, about.last[0])
	if minf(first, last) == 0.0 or LOPSIDED * minf(first, last) >= maxf(first, last):
		return file
	var data := {about.last[0]: _times(file.floats(about.last[0]), sqrt(first / last))}
	for name: String in names:
		data[name] = _times(file.floats(name), sqrt(last / first))
	return file.with_data(data)


static func largest(file: ModelFile, tensor: String) -> float:
	var values := Array(file.floats(tensor))
	return maxf(values.max(), -values.min())


static func _times(values: PackedFloat32Array, factor: float) -> PackedByteArray:
	for index in values.size():
		values[index] *= factor
	return values.to_byte_array()
