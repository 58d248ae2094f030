@tool
extends "device.gd"
## The renderer's own device, which alone can see textures. The render thread records on it, and
## what it reads and measures arrives some frames later, unless a caller is blocked on it.

## Godot draws nothing while its window is hidden, and only drawing submits our work.
const LONGEST_IDLE_MS := 100
## A time that has not come within this many frames is lost, as a blocking read can cause.
const TIMER_FRAMES := 5
const TIMER_NAMES := 128
## Godot has room for 256 timestamps in a frame, and uses some itself.
const MOST_TIMED := 16

var _drawn := 0
var _drawn_at := 0
# These belong to the render thread.
var _timers: Dictionary[String, Slice] = {}
var _last_timer := 0
var _timer_frames_left := 0
# The mutex guards these.
var _reading: Array[Slice] = []
var _sampler: RID
var _scrap: RID


func _init(shared: Scheduler, error_log: ErrorLog, software: bool) -> void:
	super(shared, error_log, software)
	_use(RenderingServer.get_rendering_device())
	var state := RDSamplerState.new()
	state.mag_filter = RenderingDevice.SAMPLER_FILTER_LINEAR
	state.min_filter = RenderingDevice.SAMPLER_FILTER_LINEAR
	_sampler = own(rd.sampler_create(state))
	_scrap = own(rd.storage_buffer_create(4))


## A bilinear one, which stops at the edges.
func sampler() -> RID:
	return _sampler


## Call it on the main thread, once a frame.
func tick() -> void:
	_mutex.lock()
	var has_work := not (_queue.is_empty() and _reading.is_empty())
	var has_chores := not _discarded.is_empty() or _timer_frames_left > 0
	_mutex.unlock()
	var now := Time.get_ticks_msec()
	if _drawn != Engine.get_frames_drawn() or not (has_work or has_chores):
		_drawn = Engine.get_frames_drawn()
		_drawn_at = now
	elif now - _drawn_at >= LONGEST_IDLE_MS:
		RenderingServer.force_draw(false)
		_drawn_at = now
	else:
		return
	if has_work or has_chores:
		# They are taken now, so that they go after Godot's views of them, which queue there too.
		RenderingServer.call_on_render_thread(_do_chores.bind(_take_discarded()))


func interrupt() -> void:
	super()
	_mutex.lock()
	var reading := _reading.duplicate()
	_mutex.unlock()
	for slice: Slice in reading:
		_abandon(slice)


func close() -> void:
	RenderingServer.call_on_render_thread(_free_all)
	RenderingServer.force_sync()


func _wake() -> void:
	RenderingServer.call_on_render_thread(_play)


func _play() -> void:
	for slice in _take(true) + _take(false):
		_last_timer = (_last_timer + 1) % TIMER_NAMES
		var is_timed := _timers.size() < MOST_TIMED and not slice.is_urgent
		var name := "Kompute %d" % _last_timer if is_timed else ""
		_record(slice, name)
		if name:
			_timers[name] = slice
			_timer_frames_left = TIMER_FRAMES
		_mutex.lock()
		var must_wait := slice.open_reads > 0 and not _is_closed
		if slice.open_reads > 0:
			slice.on_arrived = _on_arrived
			_reading.append(slice)
		_mutex.unlock()
		slice.error = CLOSED if slice.open_reads > 0 and not must_wait else slice.error
		slice.progress.post(1 if must_wait else 2)
		# The caller may be the main thread, and then no frame would come.
		if must_wait and slice.is_urgent:
			_bring_reads()


# A blocking read makes Godot finish all the asynchronous ones as well.
func _bring_reads() -> void:
	rd.buffer_get_data(_scrap)


func _on_arrived(slice: Slice) -> void:
	_mutex.lock()
	_reading.erase(slice)
	_mutex.unlock()
	slice.progress.post()


func _do_chores(discarded: Array[RID]) -> void:
	for index in rd.get_captured_timestamps_count() - 1 if _timers else 0:
		var name := rd.get_captured_timestamp_name(index)
		if name in _timers:
			_note_time(_timers[name], _timers[name].time_from(rd, index))
			_timers.erase(name)
	_timer_frames_left = _timer_frames_left - 1 if _timers else 0
	if _timer_frames_left == 0:
		_timers.clear()
	_free(discarded)


func _free_all() -> void:
	_timers.clear()
	if _reading:
		# Reads must arrive while the scripts that receive them exist.
		_bring_reads()
	super()
