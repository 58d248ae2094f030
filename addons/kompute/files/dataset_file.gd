@tool
extends RefCounted
## How samples are laid out in a [code].kpdata[/code] file.

const Files := preload("files.gd")
const Floats := preload("../values/floats.gd")
const Json := preload("json.gd")
const Result := preload("../values/result.gd")
const Safetensors := preload("safetensors.gd")
const Samples := preload("../values/samples.gd")
const ABOUT := {"labels": [TYPE_STRING], "capacity": [1, (1 << 31) - 1], "ring": TYPE_BOOL}


static func write(path: String, samples: Samples) -> Result:
	var tensors := {}
	for name: String in ["rows", "targets"]:
		var values: PackedFloat32Array = samples.get(name)
		@warning_ignore("integer_division")
		var shape := [samples.count, values.size() / maxi(samples.count, 1)]
		tensors[name] = Safetensors.Tensor.new(shape, values.to_byte_array())
	var about := {"labels": samples.labels, "capacity": samples.capacity, "ring": samples.ring}
	var content := Files.pack(Files.DATASET, [Json.stringify(about)], tensors)
	if content.decode_s64(0) > Safetensors.LARGEST_HEADER:
		var message := "Could not write %s: its labels are beyond the limit of %d MiB. Use fewer."
		return Result.failure(message % [path, Safetensors.LARGEST_HEADER >> 20], ERR_INVALID_DATA)
	return Files.write(path, content)


## Gives Samples, oldest first.
static func read(path: String) -> Result:
	var file := Files.read(path)
	file = file if file.failed else Files.unpack(Files.DATASET, file.value, path)
	if file.failed:
		return file
	var rows: Safetensors.Tensor = file.value.tensors.get("rows")
	var targets: Safetensors.Tensor = file.value.tensors.get("targets")
	if not (_is_matrix(rows) and _is_matrix(targets) and rows.shape[0] == targets.shape[0]):
		return Files.damaged(path, "it lacks a float32 row and target for each sample")
	var about: Dictionary = file.value.descriptions.dataset
	if not Json.fits(about, ABOUT) or about.capacity < rows.shape[0] or _repeats(about.labels):
		return Files.damaged(path, "its labels, capacity or ring are described wrongly")
	var samples := Samples.new()
	samples.rows = rows.data.to_float32_array()
	samples.targets = targets.data.to_float32_array()
	samples.count = rows.shape[0]
	samples.labels = about.labels if samples.count else []
	samples.capacity = about.capacity
	samples.ring = about.ring
	if samples.labels and not _index_labels(samples):
		return Files.damaged(path, "a target is not one of its labels")
	if Floats.find_beyond(samples.rows) >= 0 or Floats.find_beyond(samples.targets) >= 0:
		return Files.damaged(path, "a value is not a finite number within ±1e18")
	return Result.of(samples)


static func _is_matrix(tensor: Safetensors.Tensor) -> bool:
	if not tensor or tensor.dtype != "F32" or tensor.shape.size() != 2:
		return false
	return tensor.shape[0] == 0 or tensor.shape[1] > 0


static func _repeats(labels: Array) -> bool:
	var seen := {}
	for label: String in labels:
		seen[label] = true
	return seen.size() < labels.size()


static func _index_labels(samples: Samples) -> bool:
	var known: int = samples.labels.size()
	for target: float in samples.targets:
		if not (target >= 0.0 and target < known and target == floorf(target)):
			return false
	return samples.targets.size() == samples.count
