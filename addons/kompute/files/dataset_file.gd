@tool
extends RefCounted
## How samples are laid out in a [code].kpdata[/code] file.

const Files := preload("files.gd")
const Floats := preload("../values/floats.gd")
const Json := preload("json.gd")
const Result := preload("../values/result.gd")
const Rows := preload("../values/rows.gd")
const Safetensors := preload("safetensors.gd")
const Samples := preload("../values/samples.gd")
const StoredColumns := preload("stored_columns.gd")
const Survey := preload("../values/survey.gd")
const ABOUT := {"labels": [TYPE_STRING], "capacity": [1, (1 << 31) - 1], "ring": TYPE_BOOL}


static func write(path: String, samples: Samples) -> Result:
	var content := pack(samples)
	if content.decode_s64(0) > Safetensors.LARGEST_HEADER:
		var message := "Could not write %s: its labels are beyond the limit of %d MiB. Use fewer."
		return Result.failure(message % [path, Safetensors.LARGEST_HEADER >> 20], ERR_INVALID_DATA)
	return Files.write(path, content)


## Gives Samples, oldest first. [param reader] is the data set that asks for them.
static func read(path: String, reader: Object) -> Result:
	var file := Files.read(path)
	return Files.note_load(path, file if file.failed else unpack(file.value, path), reader)


static func pack(samples: Samples) -> PackedByteArray:
	var about := {"labels": samples.labels, "capacity": samples.capacity, "ring": samples.ring}
	var rows := samples.rows
	if rows.columns:
		about.columns = []
		rows = StoredColumns.encode(rows, about.columns)
	var is_wide := rows.given is PackedFloat64Array and ("columns" in about or _is_rounded(rows))
	var data: PackedByteArray = (rows.given if is_wide else rows.floats()).to_byte_array()
	var shape := [rows.count, rows.width if rows.count else 0]
	var tensors := {
		"rows": Safetensors.Tensor.new(shape, data, "F64" if is_wide else "F32"),
		"targets":
		Safetensors.Tensor.new(
			[rows.count, samples.target_width()], samples.targets.to_byte_array()
		),
	}
	return Files.pack(Files.DATASET, [Json.stringify(about)], tensors)


## Gives Samples. Messages call the bytes by [param name].
static func unpack(content: PackedByteArray, name: String) -> Result:
	var file := Files.unpack(Files.DATASET, content, name)
	if file.failed:
		return file
	var rows: Safetensors.Tensor = file.value.tensors.get("rows")
	var targets: Safetensors.Tensor = file.value.tensors.get("targets")
	var are_matrices := _is_matrix(rows, ["F32", "F64"]) and _is_matrix(targets, ["F32"])
	if not (are_matrices and rows.shape[0] == targets.shape[0]):
		return Files.damaged(name, "it lacks a float32 row and target for each sample")
	var about: Dictionary = file.value.descriptions.dataset
	if not Json.fits(about, ABOUT) or about.capacity < rows.shape[0] or _repeats(about.labels):
		return Files.damaged(name, "its labels, capacity or ring are described wrongly")
	var samples := Samples.new()
	var is_wide := rows.dtype == "F64"
	var flat: Variant = (
		rows.data.to_float64_array() if is_wide else rows.data.to_float32_array() as Variant
	)
	samples.rows = Rows.new(flat, maxi(rows.shape[1], 1))
	samples.targets = targets.data.to_float32_array()
	samples.labels = about.labels if samples.count else []
	samples.capacity = about.capacity
	samples.ring = about.ring
	var flaw := _finish(samples, about)
	return Files.damaged(name, flaw) if flaw else Result.of(samples)


# Gives the rows their names, if they have any. It returns what is wrong with the samples.
static func _finish(samples: Samples, about: Dictionary) -> String:
	if samples.labels and not _index_labels(samples):
		return "a target is not one of its labels"
	var numbers := PackedFloat32Array() if "columns" in about else samples.rows.floats()
	if Floats.find_beyond(numbers) >= 0 or Floats.find_beyond(samples.targets) >= 0:
		return "a value is not a finite number within ±1e18"
	if "columns" in about and samples.count:
		var named := StoredColumns.decode(samples.rows, about.columns)
		if named.failed:
			return "its columns are described wrongly"
		samples.rows = named.value
	return ""


# Whether 32 bits would lose detail that a large value has, as a time of day does.
static func _is_rounded(rows: Rows) -> bool:
	var narrow := rows.floats()
	for index in narrow.size():
		if absf(narrow[index]) > Survey.ROUGH and narrow[index] != rows.given[index]:
			return true
	return false


static func _is_matrix(tensor: Safetensors.Tensor, types: Array) -> bool:
	if not tensor or tensor.dtype not in types or tensor.shape.size() != 2:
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
