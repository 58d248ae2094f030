@tool
extends "device.gd"
## A device of the addon's own, which runs all work that has no textures.

const DeviceThread := preload("device_thread.gd")
## Godot has room for 256 timestamps in a submission.
const MOST_TIMED := 32

var _thread: DeviceThread = DeviceThread.take_early()
var _asked := Semaphore.new()
var _is_stopping := false
var _has_timestamps := true


## [member rd] is null if Godot could not make one.
func _init(shared: Scheduler, error_log: ErrorLog, software: bool) -> void:
	super(shared, error_log, software)
	_thread = _thread if _thread else DeviceThread.new()
	_use(_thread.device())
	_thread.start(_serve)


func discard(objects: Array) -> void:
	super(objects)
	_wake()


func close() -> void:
	_is_stopping = true
	_wake()
	_thread.wait_to_finish()
	interrupt()


func _wake() -> void:
	_asked.post()


func _serve() -> void:
	while not _is_stopping:
		_asked.wait()
		var discarded := _take_discarded()
		while _play(true) or _play(false):
			pass
		if discarded:
			_free(discarded)
			# Godot gives the memory back with the next submission.
			_submit_and_wait()
	_free_all()


# A submission can wait behind a frame's drawing, so all the slices of a kind go in one.
func _play(urgent: bool) -> bool:
	var slices: Array[Slice] = []
	var more := _take(urgent)
	if more.is_empty():
		return false
	if not (urgent or _has_timestamps):
		# This waits for the drawing instead, so that the next wait measures the work alone.
		_submit_and_wait()
	while more:
		for slice in more:
			_record(slice, "Kompute" if _has_timestamps and slices.size() < MOST_TIMED else "")
			slices.append(slice)
		more.assign(_take(urgent) if slices.size() < MOST_TIMED else [])
	errors.listen()
	_measure(slices, _submit_and_wait(), urgent)
	var error := errors.heard()
	for slice in slices:
		if error:
			slice.error = "The renderer's device failed. Godot says: " + error
		slice.progress.post(2)
	return true


# Returns the microseconds that it waited.
func _submit_and_wait() -> float:
	rd.submit()
	var began := Time.get_ticks_usec()
	rd.sync()
	return maxi(Time.get_ticks_usec() - began, 1)


func _measure(slices: Array[Slice], waited: float, urgent: bool) -> void:
	var wanted := 0
	for slice: Slice in slices.slice(0, MOST_TIMED):
		wanted += slice.timestamp_count()
	# Godot forgets the earlier ones if it runs out of staging memory, and has to submit midway.
	if _has_timestamps and rd.get_captured_timestamps_count() < wanted:
		return
	if _has_timestamps:
		_has_timestamps = rd.get_captured_timestamp_gpu_time(1) != 0
		var first := 0
		for slice: Slice in slices.slice(0, MOST_TIMED):
			_note_time(slice, slice.time_from(rd, first))
			first += slice.timestamp_count()
	elif not urgent:
		var expected := 0.0
		for slice in slices:
			expected += slice.cost
		for slice in slices:
			_note_time(slice, waited * slice.cost / expected)
