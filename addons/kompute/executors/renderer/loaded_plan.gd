@tool
extends RefCounted
## A baked plan's buffers and programs on a device. It adds work on them to jobs, by port.

const Device := preload("device.gd")
const Floats := preload("../../values/floats.gd")
const Job := preload("job.gd")
const LoadedPlan := preload("loaded_plan.gd")
const Pacer := preload("pacer.gd")
const PlanFile := preload("../baked/plan_file.gd")
const Port := preload("../port.gd")
const Program := preload("program.gd")
const Result := preload("../../values/result.gd")
const Safetensors := preload("../../files/safetensors.gd")
const SharedBuffer := preload("shared_buffer.gd")
const Step := preload("step.gd")
const WeightStore := preload("weight_store.gd")

var ports: Dictionary[String, Port]
var sizes: Dictionary[String, int] = {}
## The manifest's name for it.
var key: String

var _device: Device
var _file: PlanFile
var _plan: Dictionary
var _buffers: Dictionary[String, RID] = {}
# If it has a store, the buffers that plans can share come from there, with the model's tensors.
var _store: WeightStore
var _shared: Dictionary[String, SharedBuffer] = {}
var _programs: Dictionary[String, Program] = {}
var _pacer := Pacer.new()
# It fills the buffers, so it is the first to be handed out.
var _first_job: Job
# The model's tensors that it was last sent.
var _tensors: Dictionary


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE and _device:
		_device.discard(_buffers.values())


## Gives the first of these entries that the device takes, with some of its programs compiled.
## [param lengths] says how many rows the ports with a free length need. With a [param store], the
## model's tensors must come through [method hold].
static func first_of(
	device: Device,
	file: PlanFile,
	entries: Array,
	programs: PackedStringArray,
	lengths := {},
	store: WeightStore = null
) -> Result:
	var result := PlanFile.damaged("(none)")
	for entry: Dictionary in entries:
		var loaded := LoadedPlan.new()
		loaded._store = store
		result = loaded._load(device, file, entry, lengths)
		result = result if result.failed else loaded.compile(programs)
		if not result.failed:
			return Result.of(loaded)
	return result


## The entries that have the same sizes as the first, less those that ask too much of the device.
static func variants(device: Device, entries: Array) -> Array:
	var shared := device.rd.limit_get(RenderingDevice.LIMIT_MAX_COMPUTE_SHARED_MEMORY_SIZE)
	var invocations := mini(
		device.rd.limit_get(RenderingDevice.LIMIT_MAX_COMPUTE_WORKGROUP_INVOCATIONS),
		device.rd.limit_get(RenderingDevice.LIMIT_MAX_COMPUTE_WORKGROUP_SIZE_X)
	)
	# A software device takes seconds to compile the fused kernel, and gains nothing from it.
	shared = 0 if device.is_software else shared
	return entries.filter(
		func(entry: Dictionary) -> bool:
			var fits: bool = (
				entry.needs.shared_bytes <= shared and entry.needs.invocations <= invocations
			)
			return fits and entry.sizes == entries[0].sizes
	)


## Makes these programs ready to run.
func compile(names: PackedStringArray) -> Result:
	var missing := Array(names).filter(func(name: String) -> bool: return name not in _programs)
	var kernels := {}
	for name: String in missing:
		if name not in _plan.programs:
			return PlanFile.damaged("%s: %s" % [key, name])
		for dispatch: Dictionary in _plan.programs[name]:
			if dispatch.kernel not in kernels:
				kernels[dispatch.kernel] = _device.pipelines.kernel(_file.kernel(dispatch.kernel))
	_device.pipelines.compile(kernels.values())
	for name: String in missing:
		var steps: Array[Step] = []
		for dispatch: Dictionary in _plan.programs[name]:
			steps.append(_step(dispatch, kernels[dispatch.kernel]))
			if steps[-1].kernel.problem:
				var message := "The renderer's device refused the kernel %s. Godot says: %s"
				return Result.failure(message % [dispatch.name, steps[-1].kernel.problem])
		_programs[name] = Program.new(steps, _device.scale)
	return Result.of()


func new_job() -> Job:
	var job := _first_job if _first_job else Job.new(_device, _pacer)
	_first_job = null
	return job


func program(name: String) -> Program:
	return _programs[name]


func buffer_of(port: String) -> RID:
	return _buffers[ports[port].places[0].buffer]


## Writes a model's tensors, unless they are those that it was last sent.
func hold(job: Job, tensors: Dictionary) -> void:
	if tensors.is_empty() or is_same(tensors, _tensors):
		return
	_tensors = tensors
	var before := _shared.duplicate()
	for name: String in tensors:
		var shape: Array = tensors[name].shape
		var port: Port = ports.get(Port.TENSOR + name)
		if port and port.places and port.places[0].buffer in _shared:
			_share(job, port, tensors[name])
		elif port:
			write(
				job, Port.TENSOR + name, tensors[name].data, 0, shape[1] if shape.size() == 2 else 0
			)
	for name: String in _programs if before != _shared else {}:
		for index in _programs[name].steps.size():
			_programs[name].steps[index].rebind(_bindings(_plan.programs[name][index]))


## Writes rows of [param width] numbers, or of the port's own width. The rest of a row is zeros.
@warning_ignore("integer_division")
func write(job: Job, name: String, bytes: PackedByteArray, first_row := 0, width := 0) -> void:
	var port := ports[name]
	var whole := Floats.with_width(bytes, width, port.width) if width else bytes
	var pitch := port.pitch if port.pitch else port.row_bytes
	var skipped := first_row
	var sent := 0
	for place in port.places:
		var size := mini((place.rows - skipped) * port.row_bytes, whole.size() - sent)
		var piece := port.row_bytes if port.pitch else maxi(size, 1)
		for first in range(0, size, piece):
			var offset := place.offset + (skipped + first / port.row_bytes) * pitch
			var is_all := piece == whole.size()
			var part := whole if is_all else whole.slice(sent + first, sent + first + piece)
			job.write(_buffers[place.buffer], offset, part)
		sent += maxi(size, 0)
		skipped = maxi(skipped - place.rows, 0)


## Has the first rows of a port appended to [param pieces], for [method rows_of].
func read(job: Job, name: String, rows: int, pieces: Array) -> void:
	var place := ports[name].places[0]
	job.read(_buffers[place.buffer], place.offset, ports[name].extent(rows), pieces)


## What was read, with no gaps between the rows.
func rows_of(name: String, pieces: Array) -> PackedByteArray:
	var port := ports[name]
	var bytes := Job.joined(pieces)
	if not port.pitch:
		return bytes
	bytes.resize(bytes.size() + port.pitch - port.row_bytes)
	return Floats.columns(bytes, port.pitch >> 2, 0, port.width)


func _load(device: Device, file: PlanFile, entry: Dictionary, lengths: Dictionary) -> Result:
	var found := file.plan(entry.key)
	if found.failed:
		return found
	_device = device
	_file = file
	_plan = found.value
	key = entry.key
	ports = Port.all_from(_plan.ports)
	sizes.assign(_plan.sizes)
	var room: Dictionary = _plan.buffers.duplicate()
	for name: String in _plan.shared if _store else []:
		_shared[name] = null
		room.erase(name)
	for port: Port in ports.values():
		# A plan that is not one of several sizes is as large as a buffer can be.
		if port.length in lengths and port.length not in entry.sizes:
			if lengths[port.length] > port.shape[0]:
				var message := "The renderer takes up to %d of these samples, not %d. Use fewer."
				return Result.failure(message % [port.shape[0], lengths[port.length]])
			room[port.places[0].buffer] = port.places[0].offset + port.extent(lengths[port.length])
	return _allocate(room)


func _allocate(room: Dictionary) -> Result:
	_first_job = Job.new(_device, _pacer)
	for name: String in room:
		var made := _device.new_buffer(room[name])
		if made.failed:
			return made
		_buffers[name] = made.value
		_first_job.clear(made.value, (int(room[name]) + 15) & ~15)
	for constant: Array in _plan.contents:
		_first_job.write(_buffers[constant[0]], constant[1], _file.blob(constant[2]))
	return Result.of()


func _share(job: Job, port: Port, tensor: Safetensors.Tensor) -> void:
	var first := 0
	for place in port.places:
		var found := _store.buffer(place.buffer, tensor, first, place.rows * port.row_bytes)
		if found.failed:
			job.problem = found.error
			_tensors = {}
			return
		_shared[place.buffer] = found.value
		found.value.fill(job)
		first += place.rows * port.row_bytes


# A shared buffer has no RID until the plan holds the model's tensors.
func _bindings(dispatch: Dictionary) -> Array:
	return dispatch.buffers.map(
		func(name: String) -> RID:
			return _shared[name].rid if _shared.get(name) else _buffers.get(name, RID())
	)


func _step(dispatch: Dictionary, kernel: Step.Pipelines.Kernel) -> Step:
	var step := Step.new(kernel, _bindings(dispatch))
	step.push = PackedInt32Array(dispatch.push.map(type_convert.bind(TYPE_INT))).to_byte_array()
	step.groups = Vector3i(dispatch.groups[0], dispatch.groups[1], dispatch.groups[2])
	step.waits = dispatch.waits
	step.baked_cost = dispatch.cost
	return step
