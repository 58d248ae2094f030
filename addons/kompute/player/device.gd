@tool
extends RefCounted
## A [RenderingDevice], its pipelines, and the executors that have work for it.
##
## Any thread may make objects on it and queue work. That is played on the render thread, once a
## frame.

const Baked := preload("baked.gd")
## Godot draws nothing while its window is hidden, and only drawing submits our work.
const LONGEST_IDLE_MS := 100
## A time that has not come within this many frames is lost, as a blocking read can cause.
const TIMER_FRAMES := 5
const TIMER_NAMES := 128

var rd: RenderingDevice
## Readbacks that have been recorded and have not arrived. It belongs to the playing thread.
var open_reads := 0

var _timers: Dictionary[String, Callable] = {}
var _last_timer := 0
var _timer_frames_left := 0
var _drawn := 0
var _drawn_at := 0

# The mutex guards what follows it.
var _mutex := Mutex.new()
var _made: Dictionary[Variant, RID] = {}
var _owned: Dictionary[RID, bool] = {}
var _discarded: Array[RID] = []
var _players: Dictionary[Callable, RefCounted] = {}


## Notes an object that is to be freed by [method discard] or [method close].
func own(object: RID) -> RID:
	_mutex.lock()
	if object.is_valid():
		_owned[object] = true
	_mutex.unlock()
	return object


func owns(object: RID) -> bool:
	_mutex.lock()
	var is_owned := object in _owned
	_mutex.unlock()
	return is_owned


## Frees objects, with the uniform sets that use them, on the thread that may.
func discard(objects: Array) -> void:
	_mutex.lock()
	_discarded.append_array(objects)
	_mutex.unlock()


func shader(spirv: PackedByteArray) -> RID:
	return _once(Baked.digest(spirv), _new_shader.bind(spirv))


## [param constants] has the value for each id, or null where the shader has no such constant.
func pipeline(for_shader: RID, constants: Array) -> RID:
	return _once([for_shader, constants], _new_pipeline.bind(for_shader, constants), false)


## A bilinear one, which stops at the edges.
func sampler() -> RID:
	var state := RDSamplerState.new()
	state.mag_filter = RenderingDevice.SAMPLER_FILTER_LINEAR
	state.min_filter = RenderingDevice.SAMPLER_FILTER_LINEAR
	return _once("sampler", rd.sampler_create.bind(state))


## Has [param play] called once a frame, until it returns false.
func wake(play: Callable) -> void:
	_mutex.lock()
	_players[play] = play.get_object()
	_mutex.unlock()


func begin_timing() -> void:
	_last_timer = (_last_timer + 1) % TIMER_NAMES
	_timer_frames_left = TIMER_FRAMES
	rd.capture_timestamp("Kompute %d" % _last_timer)


## Some frames later, [param receive] gets the GPU time since [method begin_timing] in microseconds.
func end_timing(receive: Callable) -> void:
	_timers["Kompute %d" % _last_timer] = receive
	rd.capture_timestamp("Kompute ends")


## Call it on the main thread, once a frame.
func tick() -> void:
	var now := Time.get_ticks_msec()
	var has_work := open_reads > 0 or not _players.is_empty()
	if _drawn != Engine.get_frames_drawn() or not has_work:
		_drawn = Engine.get_frames_drawn()
	elif now - _drawn_at < LONGEST_IDLE_MS:
		return
	else:
		RenderingServer.force_draw(false)
	_drawn_at = now
	if not (_players.is_empty() and _discarded.is_empty()) or _timer_frames_left > 0:
		# They are taken now, so that they go after Godot's views of them, which queue there too.
		RenderingServer.call_on_render_thread(_play.bind(_take_discarded()))


## Only a local device can be waited for. Here the work comes with the frames.
func finish() -> void:
	pass


## Waits for the readbacks that have been recorded. Call it on the playing thread.
func flush() -> void:
	if open_reads > 0:
		# A blocking read delivers all the others.
		rd.buffer_get_data(_once("scratch", rd.storage_buffer_create.bind(4)))


## Frees everything. Call it on the main thread, once no other thread makes objects.
func close() -> void:
	RenderingServer.call_on_render_thread(_free_all)
	RenderingServer.force_sync()


func _take_discarded() -> Array[RID]:
	_mutex.lock()
	var discarded := _discarded
	_discarded = []
	_mutex.unlock()
	return discarded


func _play(discarded: Array[RID]) -> void:
	_collect_times()
	_mutex.lock()
	var players := _players
	_players = {}
	_mutex.unlock()
	for play in players:
		if play.call():
			wake(play)
	for object in discarded:
		_free(object)


func _collect_times() -> void:
	if _timer_frames_left == 0:
		return
	for index in rd.get_captured_timestamps_count() - 1:
		var name := rd.get_captured_timestamp_name(index)
		var receive: Callable = _timers.get(name, Callable())
		if _timers.erase(name) and receive.is_valid():
			# The class reference says microseconds, but these are nanoseconds.
			var began := rd.get_captured_timestamp_gpu_time(index)
			receive.call((rd.get_captured_timestamp_gpu_time(index + 1) - began) / 1000.0)
	_timer_frames_left = _timer_frames_left - 1 if _timers else 0
	if _timer_frames_left == 0:
		_timers.clear()


func _free(object: RID) -> void:
	_mutex.lock()
	var was_owned := _owned.erase(object)
	_mutex.unlock()
	if was_owned:
		rd.free_rid(object)


func _free_all() -> void:
	_players.clear()
	_timers.clear()
	# Readbacks must arrive while the scripts that receive them still exist.
	flush()
	for object: RID in _owned.keys():
		_free(object)


# Compiling takes long, so the lock is not held meanwhile. Two threads may then both compile.
func _once(key: Variant, make: Callable, is_owned := true) -> RID:
	_mutex.lock()
	var object: RID = _made.get(key, RID())
	_mutex.unlock()
	if not object.is_valid():
		object = own(make.call()) if is_owned else make.call()
		_mutex.lock()
		_made[key] = object
		_mutex.unlock()
	return object


func _new_shader(spirv: PackedByteArray) -> RID:
	var stages := RDShaderSPIRV.new()
	stages.bytecode_compute = spirv
	return rd.shader_create_from_spirv(stages, "Kompute")


func _new_pipeline(for_shader: RID, values: Array) -> RID:
	var constants: Array[RDPipelineSpecializationConstant] = []
	for id in values.size():
		if values[id] != null:
			constants.append(RDPipelineSpecializationConstant.new())
			constants[-1].constant_id = id
			constants[-1].value = values[id]
	return rd.compute_pipeline_create(for_shader, constants)
