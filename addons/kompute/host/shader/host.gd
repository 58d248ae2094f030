@tool
extends "../host.gd"
## The work behind [KomputeShader]: its buffers' way to the device, and the order of its calls.

const Buffers := preload("buffers.gd")
const Recipe := preload("recipe.gd")
const ShaderCall := preload("../../executors/shader_call.gd")
const Values := preload("values.gd")

var _buffers := Buffers.new(Placement.new(_service.executors))
var _types: Dictionary[int, int] = {}
# Data waits here until a call has taken it to the device, so a failed call loses none.
var _uploads: Dictionary[int, ShaderCall.Upload] = {}
var _last_version := 0
var _awaited_calls := 0
var _runs: Array[Call] = []
var _last_cautions := []


func _init(node: Node) -> void:
	super(node)
	_lane.width = 1


func close() -> void:
	if _runs:
		_move_awaits(_runs[0].answered)


func is_running() -> bool:
	return _awaited_calls > 0


func set_buffer(_call: Call, binding: int, data: Variant) -> void:
	_last_version += 1
	_types[binding] = typeof(data)
	_uploads[binding] = ShaderCall.Upload.new()
	_uploads[binding].version = _last_version
	_uploads[binding].kind = Values.ELEMENTS[typeof(data)]
	_uploads[binding].data = data


func refuse_buffer(binding: int, data: Variant) -> void:
	if binding < 0:
		fail("The binding is %d. Bindings count from 0." % binding)
	elif typeof(data) not in Values.ELEMENTS:
		var found := type_string(typeof(data))
		fail("Buffer %d is of type %s. Pass a packed array of numbers." % [binding, found])
	else:
		fail("Buffer %d is empty. Resize it to what the shader writes." % binding)


func get_buffer(binding: int) -> Variant:
	var type: int = _types.get(binding, TYPE_PACKED_BYTE_ARRAY)
	return Values.unpack(value_of(_perform_now(_reading(_node, binding)), PackedByteArray()), type)


func get_buffer_async(call: Call, binding: int) -> void:
	var type: int = _types.get(binding, TYPE_PACKED_BYTE_ARRAY)
	var work := _queued(_reading(call.settings, binding))
	_start(call, _read.bind(_buffers, work, type), Values.unpack([], type))
	call.on_ended = _on_ended.bind(_last_version, work)


func clear_buffers(_call: Call) -> void:
	_types.clear()
	_uploads.clear()
	var placement := _buffers.placement
	_service.dispose([_buffers])
	_buffers = Buffers.new(placement)


func run(groups: Variant, push_constants: Variant) -> bool:
	var cautions: Variant = value_of(_perform_now(_running(_node, groups, push_constants)), null)
	_warn(cautions)
	return cautions != null


func run_async(call: Call, groups: Variant, push_constants: Variant) -> void:
	var work := _queued(_running(call.settings, groups, push_constants))
	_runs.append(call)
	_start(call, _run.bind(_buffers, work), false)
	call.on_ended = _on_ended.bind(_last_version, work)


# Each of these makes a call, which has a result already if it is refused.
func _running(settings: Variant, groups: Variant, push_constants: Variant) -> ShaderCall:
	var work := _new_call(settings)
	var parts := {
		"source": Recipe.source(settings),
		"groups": Values.pack_groups(groups),
		"push": Values.pack_constants(push_constants, "push constant"),
		"constants":
		Values.pack_constants(settings.specialization_constants, "specialization constant"),
	}
	for name: String in parts:
		if parts[name].failed:
			work.result = parts[name]
			break
		work.set(name, parts[name].value)
	return work


func _reading(settings: Variant, binding: int) -> ShaderCall:
	var work := _new_call(settings)
	work.binding = binding
	if binding in _types:
		work.kind = Values.ELEMENTS[_types[binding]]
	else:
		work.result = Result.failure("Buffer %d is not set. Call set_buffer() first." % binding)
	return work


func _new_call(settings: Variant) -> ShaderCall:
	var work := ShaderCall.new()
	work.device = settings.device
	work.uploads = _uploads.duplicate()
	return work


func _perform_now(work: ShaderCall) -> Result:
	# It would overtake the awaited calls, or stall the frame until the worker got to them.
	if is_running():
		return Result.failure(
			"An awaited call is still running. Await it first, or use the _async methods."
		)
	if not work.result:
		_buffers.queue(work)
	if not _buffers.perform(work).failed:
		_uploads.clear()
	return work.result


func _queued(work: ShaderCall) -> ShaderCall:
	_awaited_calls += 1
	if not work.result:
		_buffers.queue(work)
	return work


func _on_ended(call: Call, version: int, work: ShaderCall) -> void:
	_awaited_calls -= 1
	for binding: int in _uploads.keys():
		if not call.result.failed and _uploads[binding].version <= version:
			_uploads.erase(binding)
	var node: WeakRef = weakref(_node)
	var is_run := _runs and _runs[0] == call
	if is_run:
		_runs.pop_front()
		_warn(work.result.value)
	_on_call_ended(call)
	if is_run and node.get_ref():
		_node.finished.emit(not call.result.failed)


# A run in every frame warns once.
func _warn(cautions: Variant) -> void:
	if cautions and cautions != _last_cautions:
		_last_cautions = cautions
		push_warning("KomputeShader %s: %s" % [_node.name, " ".join(cautions)])


static func _run(buffers: Buffers, work: ShaderCall) -> Result:
	var result := buffers.perform(work)
	work.uploads = {}
	return result if result.failed else Result.of(true)


static func _read(buffers: Buffers, work: ShaderCall, type: int) -> Result:
	var result := buffers.perform(work)
	work.uploads = {}
	return result if result.failed else Result.of(Values.unpack(result.value, type))
