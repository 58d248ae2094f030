@tool
extends "predictor.gd"
## A predictor on the renderer's own device, which copies a query's snapshots into the port "x".
##
## Any thread may ready it. Only the main thread may predict, since the work waits for that one.

const Picture := preload("picture.gd")
const PictureStep := preload("picture_step.gd")
const Program := preload("program.gd")
const Sight := preload("../sight.gd")
const Snapshot := preload("../snapshot.gd")
const MISSED := "A sensor's texture has no picture on the renderer's device."

## The compiled kernel vision/sample.
var kernel: PictureStep.Pipelines.Kernel
## The first column of each observation, by name.
var columns: Dictionary[String, int] = {}

# Those of the prediction that is under way.
var _steps: Array[PictureStep] = []


## Loads and compiles what a prediction of so many rows will need.
func get_ready(rows: int, programs: PackedStringArray) -> void:
	var taken := _take_plan(bucket_for(rows), programs)
	if not taken.failed:
		_put_back(taken.value)


func _predict(query: Query) -> Result:
	var result := super(query)
	var has_missed := _steps.any(func(step: PictureStep) -> bool: return step.has_missed)
	_steps.clear()
	return Result.failure(MISSED) if has_missed else result


func _write_pass(plan: LoadedPlan, job: Job, query: Query, first: int) -> void:
	var others := Query.new()
	others.rows = query.rows
	others.inputs = query.inputs.duplicate()
	others.inputs.erase("x")
	super(plan, job, others, first)
	var steps: Array[LoadedPlan.Step] = []
	# For each row, where its pictures begin and end.
	var pictures: Dictionary[int, Array] = {}
	for snapshot in query.snapshots:
		if snapshot.row >= first and snapshot.row < first + plan.sizes.rows:
			steps.append(_copying(snapshot, plan, snapshot.row - first))
			var start := columns[snapshot.name]
			var span := Vector2i(start, start + Floats.count(snapshot.shape))
			pictures.get_or_add(snapshot.row, []).append(span)
	for row in range(first, mini(first + plan.sizes.rows, query.rows)):
		_write_between(pictures.get(row, []), plan, job, query, row)
	_steps.append_array(steps)
	job.run(Program.new(steps, _device.scale))


# Uploads the columns of a query's row that are in none of these spans.
func _write_between(spans: Array, plan: LoadedPlan, job: Job, query: Query, row: int) -> void:
	var rows: PackedFloat32Array = query.inputs.x
	var width := plan.ports.x.width
	var start := 0
	spans.sort()
	for span: Vector2i in spans + [Vector2i(width, width)]:
		var bytes := rows.slice(row * width + start, row * width + span.x).to_byte_array()
		job.write(plan.buffer_of("x"), _offset(plan, row % plan.sizes.rows, start), bytes)
		start = span.y


static func _offset(plan: LoadedPlan, row: int, column: int) -> int:
	var port := plan.ports.x
	return port.places[0].offset + row * (port.pitch if port.pitch else port.row_bytes) + 4 * column


func _copying(snapshot: Snapshot, plan: LoadedPlan, row: int) -> PictureStep:
	var picture := Picture.new(snapshot.shape, Vector2i.ZERO)
	var settings := picture.settings(0, 1, _offset(plan, row, columns[snapshot.name]))
	var sight := Sight.new()
	sight.source = snapshot.texture.get_rid()
	var step := PictureStep.new(kernel, plan.buffer_of("x"), settings, sight)
	step.scale_by(Vector4.ONE, Vector4.ZERO)
	step.read_through(_device.sampler())
	step.waits = false
	return step
