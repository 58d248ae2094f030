@tool
extends RefCounted
## Makes rows out of runs of columns from other rows. Once built, any thread may use it.

const Floats := preload("../../values/floats.gd")
## Stands for a source that has only zeros.
const ZEROS := -1

## The columns of a row that it makes.
var width := 0

# Each is a source, the first of its columns, and how many.
var _runs: Array[Vector3i] = []


## Has a row go on with some columns of a source, which counts among those given to [method rows].
func add(source: int, first: int, count: int) -> void:
	var last: Vector3i = _runs[-1] if _runs else Vector3i.MIN
	if last.x == source and last.y + last.z == first:
		_runs[-1].z += count
	else:
		_runs.append(Vector3i(source, first, count))
	width += count


## Flat rows, from sources that each have [param count] rows.
@warning_ignore("integer_division")
func rows(sources: Array[PackedFloat32Array], count: int) -> PackedFloat32Array:
	if _runs.size() == 1 and _runs[0].x != ZEROS and sources[_runs[0].x].size() == count * width:
		return sources[_runs[0].x]
	var parts := []
	var start := 0
	for run in _runs:
		if run.x != ZEROS and run.z > 0:
			var source := sources[run.x]
			var taken := Floats.columns(source.to_byte_array(), source.size() / count, run.y, run.z)
			parts.append([taken, run.z, start])
		start += run.z
	return Floats.joined(parts, width).to_float32_array() if parts else Floats.filled(count * width)
