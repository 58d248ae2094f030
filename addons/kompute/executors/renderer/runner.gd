@tool
extends "../baked/runner.gd"
## Pads each call to the smallest baked plan that holds it. A state stays in that plan's buffers.

const Device := preload("device.gd")
const Job := preload("job.gd")
const LoadedPlan := preload("loaded_plan.gd")
const PlanFile := preload("../baked/plan_file.gd")
const RendererPredictor := preload("predictor.gd")
const WeightStore := preload("weight_store.gd")
const PROGRAMS: PackedStringArray = ["run"]
const LOST := "An earlier call ended half way, so the state is lost. Call reset_state()."

var _device: Device
var _file: PlanFile
var _store: WeightStore
# The mutex guards what follows it. These are the loaded plans that no call is using, by their
# entries' keys. A blocked caller must never wait for one, since paced work needs frames.
var _mutex := Mutex.new()
var _idle: Dictionary[String, Array] = {}
# The microseconds that the longest dispatch of each plan takes, as baked.
var _costs: Dictionary[String, float] = {}
# The plan that has the state. Only one call at a time has a state.
var _holder: LoadedPlan


func _init(device: Device, file: PlanFile, forms: Array) -> void:
	_device = device
	_file = file
	_forms = forms
	_store = WeightStore.new(device)


# A dispatch cannot be cut short, so paced work takes no more rows at once than fit in its budget.
func _most_rows(work: Work) -> int:
	var size := Form.LENGTH + work.form.rows
	var most := 1
	for entry: Dictionary in _holding(work.part(0, 1) if work.form.rows else work):
		if most < work.lengths[work.form.rows] and entry.sizes[size] > most:
			if work.query.pace and _cost_of(entry) > 1000.0 * work.query.pace.budget_ms:
				break
			most = entry.sizes[size]
	return most


func _run(work: Work) -> Result:
	var entries := _holding(work)
	var taken := _take_plan(work.form, entries) if entries else Result.failure(_too_long(work))
	if taken.failed:
		return taken
	var plan: LoadedPlan = taken.value
	var moved := _fetch_state(work) if work.form.carry and plan != _holder else Result.of()
	var done := moved if moved.failed else _run_on(plan, work)
	if work.form.carry:
		_holder = null if done.failed else plan
	if not done.failed:
		_mutex.lock()
		_idle[entries[0].key].append(plan)
		_mutex.unlock()
	return done


func _run_on(plan: LoadedPlan, work: Work) -> Result:
	var job := plan.new_job()
	plan.hold(job, work.query.tensors)
	for name in work.inputs:
		if "in/" + name in plan.ports and work.inputs[name].bytes:
			var padded := work.inputs[name].resized(plan.ports["in/" + name].shape, 1)
			plan.write(job, "in/" + name, padded.bytes)
	for port: String in work.form.lengths:
		if port in plan.ports:
			var length := Formulas.value_of(work.form.lengths[port], work.lengths)
			plan.write(job, port, plan.ports[port].encode(length))
	job.run(plan.program("run"))
	var wanted := {"inexact": [1]} if "inexact" in plan.ports else {}
	for name: String in work.form.outputs:
		if name not in work.form.carry:
			wanted["out/" + name] = Formulas.shape_of(work.form.outputs[name], work.lengths)
	return _read(plan, job, wanted, work.query)


# Adds the state to the work's inputs, for it to move to another plan.
func _fetch_state(work: Work) -> Result:
	var wanted := {}
	for name: String in _state_shapes:
		if name not in work.inputs:
			wanted["in/" + name] = _state_shapes[name]
	if wanted and not _holder:
		return Result.failure(LOST)
	var found := _read(_holder, _holder.new_job(), wanted, work.query) if wanted else Result.of({})
	if not found.failed:
		work.inputs.merge(found.value)
	return found


# Ends a job by reading the live part of some ports. It gives a Tensor for each, by its bare name.
static func _read(plan: LoadedPlan, job: Job, shapes: Dictionary, query: Query) -> Result:
	var pieces := {}
	for port: String in shapes:
		var room: Array = plan.ports[port].shape if port in plan.ports else []
		if room.size() != maxi(shapes[port].size(), 1) or (shapes[port] + [1])[0] > room[0]:
			return PlanFile.damaged(plan.key)
		plan.read(job, port, (shapes[port] + [1])[0], pieces.get_or_add(port, []))
	var is_paced := query.is_long_work or job.cost() > RendererPredictor.SHORT_USEC
	var done := job.perform(query.pace if is_paced else null)
	if done.failed:
		return done
	var found := {}
	for port: String in shapes:
		var padded: Array = shapes[port].slice(0, 1) + plan.ports[port].shape.slice(1)
		var tensor := Tensor.new(padded, Job.joined(pieces[port])).resized(shapes[port], 1)
		found["" if port == "inexact" else port.substr(port.find("/") + 1)] = tensor
	return Result.of(found)


# The entries of the plans that are large enough.
static func _holding(work: Work) -> Array:
	var room := work.form.room_for(work.lengths)
	return work.form.entries.filter(
		func(entry: Dictionary) -> bool:
			return room.keys().all(
				func(name: String) -> bool: return entry.sizes[Form.LENGTH + name] >= room[name]
			)
	)


static func _too_long(work: Work) -> String:
	var room := work.form.room_for(work.lengths)
	for name: String in room:
		var sizes := work.form.entries.map(
			func(entry: Dictionary) -> int: return entry.sizes[Form.LENGTH + name]
		)
		if room[name] > sizes.max():
			return Form.beyond(name, room[name], sizes.max())
	return "No baked plan has room for all of %s at once. Give fewer rows, or shorter ones." % room


# Gives a LoadedPlan that no other call is using.
func _take_plan(form: Form, entries: Array) -> Result:
	_mutex.lock()
	var is_first: bool = entries[0].key not in _idle
	var plan: LoadedPlan = _idle.get_or_add(entries[0].key, []).pop_back()
	_mutex.unlock()
	if is_first:
		_load_other_lengths(form, entries[0])
	return Result.of(plan) if plan else _load(entries)


# Loads the plans for other lengths too, so that a later call need not wait for the compiler.
func _load_other_lengths(form: Form, first: Dictionary) -> void:
	for entry: Dictionary in form.entries:
		_mutex.lock()
		var is_due: bool = entry.key not in _idle and _is_alike(form, entry.sizes, first.sizes)
		if is_due:
			_idle[entry.key] = []
		_mutex.unlock()
		var loaded := _load([entry]) if is_due else Result.failure("")
		if not loaded.failed:
			_mutex.lock()
			_idle[entry.key].append(loaded.value)
			_mutex.unlock()


# Whether two plans differ only in the bucket that their lengths share.
static func _is_alike(form: Form, a: Dictionary, b: Dictionary) -> bool:
	for size: String in a:
		var is_batch := size == Form.LENGTH + form.batch
		if a[size] != b.get(size) and (is_batch or 1.0 in [a[size], b.get(size)]):
			return false
	return a != b


func _load(entries: Array) -> Result:
	var variants := LoadedPlan.variants(_device, entries)
	return LoadedPlan.first_of(_device, _file, variants, PROGRAMS, {}, _store)


func _cost_of(entry: Dictionary) -> float:
	_mutex.lock()
	if entry.key not in _costs:
		var plan := _file.plan(entry.key)
		var steps: Array = [] if plan.failed else plan.value.programs.get("run", [])
		var costs := steps.map(func(step: Dictionary) -> float: return step.cost)
		_costs[entry.key] = (costs + [1.0]).max()
	var cost := _costs[entry.key] * _device.scale
	_mutex.unlock()
	return cost
