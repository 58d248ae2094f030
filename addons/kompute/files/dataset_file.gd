@tool
extends RefCounted
## How samples are laid out in a [code].kpdata[/code] file.
##
## They are [code]{rows, targets, count, labels, capacity, ring}[/code], oldest first.

const Files := preload("files.gd")
const Json := preload("json.gd")
const Samples := preload("../nodes/samples.gd")
const ABOUT := {"labels": [TYPE_STRING], "capacity": [1, (1 << 31) - 1], "ring": TYPE_BOOL}


## Null on success.
static func write(path: String, samples: Dictionary) -> Files.Problem:
	var tensors := {}
	for name: String in ["rows", "targets"]:
		var shape := [samples.count, samples[name].size() / maxi(samples.count, 1)]
		tensors[name] = {"dtype": "F32", "shape": shape, "data": samples[name].to_byte_array()}
	var about := {"labels": samples.labels, "capacity": samples.capacity, "ring": samples.ring}
	var content := Files.pack(Files.DATASET, [Json.stringify(about)], tensors)
	if content.decode_s64(0) > Files.Safetensors.LARGEST_HEADER:
		var message := "Could not write %s: its labels are beyond the limit of %d MiB. Use fewer."
		message %= [path, Files.Safetensors.LARGEST_HEADER >> 20]
		return Files.Problem.new(ERR_INVALID_DATA, message)
	return Files.write(path, content)


## The samples, or a [code]Files.Problem[/code].
static func read(path: String) -> Variant:
	var file: Variant = Files.read(path)
	if file is PackedByteArray:
		file = Files.unpack(Files.DATASET, file, path)
	if file is Files.Problem:
		return file
	var rows: Dictionary = file.tensors.get("rows", {})
	var targets: Dictionary = file.tensors.get("targets", {})
	if not (_is_matrix(rows) and _is_matrix(targets) and rows.shape[0] == targets.shape[0]):
		return Files.damaged(path, "it lacks a float32 row and target for each sample")
	var about: Dictionary = file.dataset
	if not Json.fits(about, ABOUT) or about.capacity < rows.shape[0] or _repeats(about.labels):
		return Files.damaged(path, "its labels, capacity or ring are described wrongly")
	var samples := {
		"rows": rows.data.to_float32_array(),
		"targets": targets.data.to_float32_array(),
		"count": rows.shape[0],
		"labels": PackedStringArray(about.labels if rows.shape[0] else []),
		"capacity": int(about.capacity),
		"ring": about.ring,
	}
	if samples.labels and not _index_labels(samples):
		return Files.damaged(path, "a target is not one of its labels")
	if Samples.find_unusable(samples.rows) >= 0 or Samples.find_unusable(samples.targets) >= 0:
		return Files.damaged(path, "a value is not a finite number within ±1e18")
	return samples


static func _is_matrix(tensor: Dictionary) -> bool:
	if tensor.get("dtype", "") != "F32" or tensor.shape.size() != 2:
		return false
	return tensor.shape[0] == 0 or tensor.shape[1] > 0


static func _repeats(labels: Array) -> bool:
	var seen := {}
	for label: String in labels:
		seen[label] = true
	return seen.size() < labels.size()


static func _index_labels(samples: Dictionary) -> bool:
	var known: int = samples.labels.size()
	for target: float in samples.targets:
		if not (target >= 0.0 and target < known and target == floorf(target)):
			return false
	return samples.targets.size() == samples.count
