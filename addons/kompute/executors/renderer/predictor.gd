@tool
extends "../predictor.gd"
## Predicts with the baked plan whose rows suit each call, in several passes if none has enough.

const Device := preload("device.gd")
const Floats := preload("../../values/floats.gd")
const Job := preload("job.gd")
const LoadedPlan := preload("loaded_plan.gd")
const PlanFile := preload("../baked/plan_file.gd")
const WeightStore := preload("weight_store.gd")
## Work that should take less GPU time than this is not paced, and so overtakes what is.
const SHORT_USEC := 500.0

var _device: Device
var _file: PlanFile
var _entries: Array
var _store: WeightStore
# The loaded plans that no call is using, by their rows. A blocked caller must never wait for one,
# since paced work needs frames.
var _mutex := Mutex.new()
var _idle: Dictionary[int, Array] = {}
# The microseconds that the longest dispatch takes for a row, or 0 before a paced call.
var _row_cost := 0.0


## [param entries] are for one model, and differ in their rows. [param plan] is one of them.
func _init(device: Device, file: PlanFile, entries: Array, plan: Dictionary) -> void:
	_device = device
	_file = file
	_entries = entries
	_store = WeightStore.new(device)
	ports = Port.all_from(plan.ports)


## The rows of the plan that suits this many.
func bucket_for(rows: int) -> int:
	for entry: Dictionary in _entries:
		if entry.sizes.rows >= rows:
			return entry.sizes.rows
	return _entries[-1].sizes.rows


## Gives a LoadedPlan that suits this many rows.
func load_for(rows: int, programs: PackedStringArray) -> Result:
	var bucket := bucket_for(rows)
	var entries := _entries.filter(
		func(entry: Dictionary) -> bool: return entry.sizes.rows == bucket
	)
	var variants := LoadedPlan.variants(_device, entries)
	return LoadedPlan.first_of(_device, _file, variants, programs, {}, _store)


## Gives the outputs from what was read of each port, unless a row is marked as unusable.
static func outputs_from(query: Query, plan: LoadedPlan, pieces: Dictionary) -> Result:
	var faults := Job.joined(pieces.get("faults", []))
	if faults.count(0) < faults.size():
		return _overflow(Floats.find_beyond(faults.to_float32_array(), 0.0))
	var outputs := {}
	for name in query.outputs:
		var bytes := plan.rows_of(name, pieces[name])
		if query.outputs[name]:
			bytes = Floats.with_width(bytes, plan.ports[name].width, query.outputs[name])
		outputs[name] = bytes.to_float32_array()
	return Result.of(outputs)


## Has a job read what a query wants of the rows that are in the plan.
static func read_pass(
	query: Query, plan: LoadedPlan, job: Job, rows: int, pieces: Dictionary
) -> void:
	var has_faults := "faults" in plan.ports and query.programs and query.outputs
	for name: String in query.outputs.keys() + (["faults"] if has_faults else []):
		plan.read(job, name, rows, pieces.get_or_add(name, []))


## A job that begins by writing a query's tensors and settings.
static func job_for(query: Query, plan: LoadedPlan) -> Job:
	var job := plan.new_job()
	plan.hold(job, query.tensors)
	for name in query.settings:
		var values := query.settings[name].duplicate()
		values.resize(Floats.count(plan.ports[name].shape))
		plan.write(job, name, values.to_byte_array())
	return job


func _predict(query: Query) -> Result:
	var bucket := _paced_bucket(query) if query.pace else bucket_for(query.rows)
	var result := _take_plan(bucket, query.programs)
	if result.failed:
		return result
	var plan: LoadedPlan = result.value
	result = _predict_with(plan, query)
	if not result.failed or result.code == BAD_ROWS:
		_mutex.lock()
		_put_back(plan)
		if query.pace and query.rows > bucket:
			var costs := plan.program(query.programs[0]).steps.map(_cost_of)
			_row_cost = costs.max() / bucket if costs else _row_cost
		_mutex.unlock()
	return result


# Gives a LoadedPlan that no other call is using.
func _take_plan(bucket: int, programs: PackedStringArray) -> Result:
	_mutex.lock()
	var plan: LoadedPlan = _idle.get_or_add(bucket, []).pop_back()
	_mutex.unlock()
	var result := plan.compile(programs) if plan else load_for(bucket, programs)
	return Result.of(plan) if plan and not result.failed else result


func _put_back(plan: LoadedPlan) -> void:
	_mutex.lock()
	_idle[plan.sizes.rows].append(plan)
	_mutex.unlock()


func _predict_with(plan: LoadedPlan, query: Query) -> Result:
	# Only a plan that marks unusable rows can be left to find them.
	var problem := "" if "faults" in ports else _problem_with_rows(query)
	if problem:
		return Result.failure(problem)
	var job := job_for(query, plan)
	var pieces := {}
	var most := plan.sizes.rows
	for first in range(0, query.rows, most):
		_write_pass(plan, job, query, first)
		for name in query.programs:
			job.run(plan.program(name))
		read_pass(query, plan, job, mini(most, query.rows - first), pieces)
	var done := job.perform(query.pace if job.cost() > SHORT_USEC else null)
	return done if done.failed else outputs_from(query, plan, pieces)


# Writes as many of the query's rows as the plan holds, from `first` on.
@warning_ignore("integer_division")
func _write_pass(plan: LoadedPlan, job: Job, query: Query, first: int) -> void:
	var most := plan.sizes.rows
	for name: String in query.inputs:
		var width: int = query.inputs[name].size() / query.rows
		var part: PackedFloat32Array = query.inputs[name].slice(
			first * width, (first + most) * width
		)
		plan.write(job, name, part.to_byte_array(), 0, width)
	if "pass" in ports:
		plan.write(job, "pass", ports["pass"].encode(first / most))


# A dispatch cannot be cut short, so paced work takes no more rows at once than fit in its budget.
func _paced_bucket(query: Query) -> int:
	if query.rows == 1:
		return bucket_for(1)
	if _row_cost == 0.0:
		var largest := _file.plan(_entries[-1].key)
		var steps: Array = (
			[] if largest.failed else largest.value.programs.get(query.programs[0], [])
		)
		_row_cost = (steps.map(_cost_of) + [1.0]).max() * _device.scale / _entries[-1].sizes.rows
	var bucket := bucket_for(1)
	for entry: Dictionary in _entries:
		if bucket < query.rows and entry.sizes.rows * _row_cost <= 1000.0 * query.pace.budget_ms:
			bucket = entry.sizes.rows
	return bucket


# It takes a Step, or a dispatch from a plan file.
static func _cost_of(step: Variant) -> float:
	return step.cost
