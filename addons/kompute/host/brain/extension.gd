@tool
extends RefCounted
## Carries what a policy has learned over to one with more observations, actions or memory.
##
## kpcore/rl/extending.py does the same in Python.

const Floats := preload("../../values/floats.gd")
const ModelFile := preload("../../files/model_file.gd")
const Result := preload("../../values/result.gd")
const Space := preload("space.gd")
## The features that kpcore's own encoder makes of an image.
const IMAGE_FEATURES := 128
const MISFIT := "The model's layers cannot take the new observations or actions. Take another."


## Gives a ModelFile. [param fresh] has the first weights of the larger policy.
static func carried_over(old: ModelFile, fresh: ModelFile) -> Result:
	var data := {}
	var axes := [_axes(old), _axes(fresh)]
	if axes[0].body != axes[1].body:
		return Result.failure(
			"The model's layers would take a new image. Declare it after the old."
		)
	var last := "actor_%d." % (fresh.architecture.description.hidden.size() + 1)
	for name in old.tensors:
		if name not in fresh.tensors or name.begins_with("constant"):
			continue
		var values := old.floats(name)
		if name in ["input.mean", "input.variance", "input.scale"]:
			values = _with_rows(values, axes[0].vector, axes[1].vector, 1)
		if name in ["actor_1.weight", "critic_1.weight", "memory_input.weight"]:
			values = _with_rows(
				values, axes[0].features, axes[1].features, old.tensors[name].shape[-1]
			)
			values.resize(fresh.tensors[name].shape[0] * old.tensors[name].shape[-1])
		var shape := old.tensors[name].shape
		# Only a body's first layer changes its shape.
		if name.begins_with("body.") and shape.size() == 2 and shape != fresh.tensors[name].shape:
			values = _with_rows(values, axes[0].vector, axes[1].vector, shape[1])
		if name.begins_with(last) or name == "spread":
			var first := fresh.floats(name)[0] if name == "spread" else 0.0
			values = _with_columns(values, axes[0].outputs, axes[1].outputs, first)
		if values.size() != Floats.count(fresh.tensors[name].shape):
			return Result.failure(MISFIT)
		data[name] = values.to_byte_array()
	var extended := fresh.with_data(data)
	extended.is_masked = old.is_masked
	return Result.of(extended)


# The runs of the vector, of the features with the memory, and of the actor's outputs. Each is a
# length by a name. "body" names the image that a body takes, if it does.
static func _axes(file: ModelFile) -> Dictionary:
	var about := file.architecture.description
	var vector := {}
	var images := {}
	for field in Space.read(about.observations).fields:
		if not field.shape:
			vector[field.name] = field.choices if field.choices else field.size
		elif "image/%s.dense.bias" % field.name in file.tensors:
			images[field.name] = IMAGE_FEATURES
		else:
			images[field.name] = 0
	var memory := int(about.get("memory", 0))
	# A body stands for the image that has no encoder of its own, or else for the vector.
	var has_vector_body: bool = "body" in about and 0 not in images.values()
	var features := ({["body"]: 0} if has_vector_body else vector).merged(images)
	if "body" in about:
		var rest := _total(features) + memory
		features[features.find_key(0)] = file.tensors["actor_1.weight"].shape[0] - rest
	var outputs := {}
	for field in Space.read(about.actions).fields:
		outputs[field.name] = field.choices if field.choices else field.size
	features = features.merged({["memory"]: memory})
	return {"vector": vector, "features": features, "outputs": outputs, "body": images.find_key(0)}


# New rows are zeros.
static func _with_rows(
	matrix: PackedFloat32Array, old: Dictionary, new: Dictionary, width: int
) -> PackedFloat32Array:
	var starts := _starts(old)
	var found := PackedFloat32Array()
	for key: Variant in new:
		var end: int = found.size() + new[key] * width
		if key in old:
			found.append_array(matrix.slice(starts[key] * width, (starts[key] + old[key]) * width))
		found.resize(end)
	return found


# A new action's columns are `first`. A new choice scores the mean of the old ones, and so never
# outscores them all.
static func _with_columns(
	matrix: PackedFloat32Array, old: Dictionary, new: Dictionary, first: float
) -> PackedFloat32Array:
	var starts := _starts(old)
	var found := PackedFloat32Array()
	for row in range(0, matrix.size(), _total(old)):
		for key: String in new:
			var start: int = row + starts.get(key, 0)
			var known := matrix.slice(start, start + old.get(key, 0))
			var mean := 0.0 if known else first
			for value in known:
				mean += value / known.size()
			found.append_array(known + Floats.filled(new[key] - known.size(), mean))
	return found


static func _starts(runs: Dictionary) -> Dictionary:
	var starts := {}
	var start := 0
	for key: Variant in runs:
		starts[key] = start
		start += runs[key]
	return starts


static func _total(runs: Dictionary) -> int:
	return runs.values().reduce(func(sum: int, length: int) -> int: return sum + length, 0)
