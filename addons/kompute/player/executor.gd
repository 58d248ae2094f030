@tool
extends RefCounted
## Holds a plan's buffers on a device, and plays what it is asked to, in order, some each frame.
##
## It knows buffers, kernels and dispatches, but not their purpose.

const Baked := preload("baked.gd")
const Device := preload("device.gd")
const Pacer := preload("pacer.gd")
const Reading := preload("reading.gd")
const Step := preload("step.gd")
## The most that is copied to or from the GPU in a frame.
const TRANSFER_BYTES := 1 << 17

## Where the plan's inputs and results lie.
var facts: Dictionary
var pacer: Pacer

var _device: Device
var _buffers: Dictionary[String, RID] = {}
var _programs: Dictionary[String, Array] = {}

# These belong to the playing thread.
var _steps := []
var _cursor := 0
var _end := 0
var _cycle := []
var _stage := 0
var _stage_turns := 0
var _allowance := 0

var _is_stopped := false
var _mutex := Mutex.new()
# Each is what to call, the bytes that it transfers, and perhaps an object to keep alive.
var _queue: Array[Array] = []


func _init(device: Device) -> void:
	_device = device
	pacer = Pacer.new(device)


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE:
		_device.discard(_buffers.values())


## Returns false if the device had no room for a buffer, or refused a kernel. [param filled] has
## what [method fill] is to put in some buffers.
func take(baked: Baked, plan: Dictionary, filled := {}) -> bool:
	facts = plan.facts
	for name: String in plan.buffers:
		var content: PackedByteArray = filled.get(name, PackedByteArray())
		var size: int = content.size() if content else plan.buffers[name]
		if not fill(name, content, size):
			return false
		if not content and name not in plan.inputs:
			_call_in_turn(_device.rd.buffer_clear.bind(_buffers[name], 0, size))
	for constant: Array in plan.contents:
		write(constant[0], baked.blob(constant[2]), constant[1])
	var shaders := {}
	for name: String in plan.programs:
		_programs[name] = plan.programs[name].map(_prepared.bind(baked, shaders))
		if not _programs[name].all(func(step: Step) -> bool: return step.is_valid()):
			return false
	return true


## Makes a buffer, or a new one in its place, and returns whether there was room. That costs the
## render thread nothing, so it suits large data.
func fill(name: String, content: PackedByteArray, size := content.size()) -> bool:
	var made := _device.own(_device.rd.storage_buffer_create(size, content))
	if made.is_valid():
		if name in _buffers:
			_call_in_turn(_device.discard.bind([_buffers[name]]))
		_buffers[name] = made
	return made.is_valid()


func buffer(name: String) -> RID:
	return _buffers[name]


func write(name: String, bytes: PackedByteArray, offset := 0) -> void:
	for first in range(0, bytes.size(), TRANSFER_BYTES):
		var piece := bytes.slice(first, first + TRANSFER_BYTES)
		var size := piece.size()
		_enqueue(
			[[_device.rd.buffer_update.bind(_buffers[name], offset + first, size, piece), size]]
		)


## Reads regions, each a [code][buffer, offset, size][/code], as they are at one moment.
func read(regions: Array) -> Reading:
	var reading := Reading.new()
	var pieces: Array[Array] = []
	for region: Array in regions:
		var part := reading.expect(region[2])
		for first in range(0, region[2], TRANSFER_BYTES):
			var size := mini(TRANSFER_BYTES, region[2] - first)
			var place := [_buffers[region[0]], int(region[1]) + first, size]
			pieces.append([reading.record.bind(_device, part, place), size, reading])
	_enqueue(pieces)
	return reading


func run(program: String, turns := 1) -> void:
	_call_in_turn(_begin.bind(_programs[program], turns))


## Runs a dispatch that is not the plan's own.
func run_step(step: Step) -> void:
	_call_in_turn(_begin.bind([step]))


## A reading of nothing, which is ready once all that came before it has been recorded.
func mark() -> Reading:
	var reading := Reading.new()
	_enqueue([[reading.set.bind(&"is_ready", true), 0, reading]])
	return reading


## Spends whatever budget the queue leaves on [param cycle], a list of [code][program, turns][/code]
## that goes round. It stops after [param most] turns, unless this is called again.
func repeat(cycle: Array, most: int) -> void:
	_call_in_turn(_allow.bind(cycle, most))


## Plays all that is queued now and waits for it, which stalls the renderer. Call it on the main
## thread.
func finish() -> void:
	RenderingServer.call_on_render_thread(_drain)
	RenderingServer.force_sync()


## Gives up, for good, all that has not been played.
func stop() -> void:
	_is_stopped = true


# The call is made on the playing thread, between programs.
func _call_in_turn(work: Callable) -> void:
	_enqueue([[work, 0]])


func _enqueue(items: Array[Array]) -> void:
	_mutex.lock()
	_queue.append_array(items)
	_mutex.unlock()
	_device.wake(_play)


func _drain() -> void:
	while _play():
		pass
	_device.flush()


# Plays one frame's share, and returns whether there is more.
func _play() -> bool:
	pacer.begin_slice()
	var room := TRANSFER_BYTES
	var has_more := not _is_stopped
	while has_more and room > 0 and _record_steps():
		_mutex.lock()
		var item: Array = _queue.pop_front() if _queue else []
		_mutex.unlock()
		if item:
			item[0].call()
			room -= item[1]
		else:
			has_more = _begin_next_turn()
	pacer.end_slice()
	return has_more


# Returns whether the program got to its end.
func _record_steps() -> bool:
	if _cursor == _end:
		return true
	var rd := _device.rd
	var list := -1
	while _cursor < _end:
		var step: Step = _steps[_cursor % _steps.size()]
		if not pacer.admit(step):
			break
		if list >= 0 and step.waits:
			rd.compute_list_end()
		if list < 0 or step.waits:
			list = rd.compute_list_begin()
		step.record(rd, list)
		_cursor += 1
	if list >= 0:
		rd.compute_list_end()
	return _cursor == _end


func _begin(steps: Array, turns := 1) -> void:
	_steps = steps
	_cursor = 0
	_end = turns * steps.size()


func _allow(cycle: Array, most: int) -> void:
	_cycle = cycle
	_allowance = most


func _begin_next_turn() -> bool:
	if _allowance <= 0:
		return false
	if _stage_turns >= _cycle[_stage % _cycle.size()][1]:
		_stage += 1
		_stage_turns = 0
	_begin(_programs[_cycle[_stage % _cycle.size()][0]])
	_stage_turns += 1
	_allowance -= 1
	return true


func _prepared(dispatch: Dictionary, baked: Baked, shaders: Dictionary) -> Step:
	if dispatch.kernel not in shaders:
		shaders[dispatch.kernel] = _device.shader(baked.blob("kernel/" + dispatch.kernel))
	var constants := []
	for index: int in dispatch.types.length():
		var word := int(dispatch.constants[index])
		var real := PackedInt32Array([word]).to_byte_array().decode_float(0)
		constants.append({"b": word != 0, "i": word, "f": real}.get(dispatch.types[index]))
	var step := Step.new()
	step.bind(_device, shaders[dispatch.kernel], constants, dispatch.buffers.map(buffer))
	step.push = PackedInt32Array(dispatch.push.map(type_convert.bind(TYPE_INT))).to_byte_array()
	step.groups = Vector3i(dispatch.groups[0], dispatch.groups[1], dispatch.groups[2])
	step.waits = dispatch.waits
	return step
