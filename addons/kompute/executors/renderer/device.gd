@tool
@abstract
extends RefCounted
## A [RenderingDevice], and the slices that wait for the one thread that may record on it.
##
## Any thread may make objects on it and submit slices.

const ErrorLog := preload("error_log.gd")
const Pipelines := preload("pipelines.gd")
const Result := preload("../../values/result.gd")
const Scheduler := preload("../scheduler.gd")
const Slice := preload("slice.gd")
const CLOSED := "The game is quitting."
const NO_ROOM := (
	"The renderer's device has no room for the work. Use fewer rows or a smaller model, or import "
	+ "the model with int8 or int4 weights. Godot says: "
)
## A software device is about this much slower than the baked costs say.
const SOFTWARE_SCALE := 20.0

var rd: RenderingDevice
var pipelines: Pipelines
var scheduler: Scheduler
var errors: ErrorLog
## How much slower than the baked costs say its latest work was. New plans start from this.
var scale := 1.0
var is_software: bool

# The mutex guards what follows it.
var _mutex := Mutex.new()
var _queue: Array[Slice] = []
var _owned: Dictionary[RID, bool] = {}
var _discarded: Array[RID] = []
var _is_closed := false


func _init(shared: Scheduler, error_log: ErrorLog, software: bool) -> void:
	scheduler = shared
	errors = error_log
	is_software = software
	scale = SOFTWARE_SCALE if software else 1.0


## Frees everything. Call it on the main thread, once no other thread uses the device.
@abstract func close() -> void

## Has the device's own thread look at the queue.
@abstract func _wake() -> void


func submit(slice: Slice) -> void:
	_mutex.lock()
	var is_open := not _is_closed
	if is_open:
		_queue.append(slice)
	_mutex.unlock()
	if is_open:
		_wake()
	else:
		_abandon(slice)


## Fails all that is waiting, and all that comes later.
func interrupt() -> void:
	_mutex.lock()
	_is_closed = true
	_mutex.unlock()
	for slice in _take(false) + _take(true):
		_abandon(slice)


## Gives the RID of a storage buffer that it owns, with room for whole quads.
func new_buffer(size: int) -> Result:
	errors.listen()
	var buffer := own(rd.storage_buffer_create((size + 15) & ~15))
	var error := errors.heard()
	return Result.of(buffer) if buffer.is_valid() else Result.failure(NO_ROOM + error)


## Notes an object that is to be freed by [method discard] or [method close].
func own(object: RID) -> RID:
	_mutex.lock()
	if object.is_valid():
		_owned[object] = true
	_mutex.unlock()
	return object


## Frees objects, with the uniform sets that use them, on the thread that may.
func discard(objects: Array) -> void:
	_mutex.lock()
	_discarded.append_array(objects)
	_mutex.unlock()


func _use(device: RenderingDevice) -> void:
	rd = device
	pipelines = Pipelines.new(rd, errors)


func _take(urgent: bool) -> Array[Slice]:
	var taken: Array[Slice] = []
	var others: Array[Slice] = []
	_mutex.lock()
	for slice in _queue:
		(taken if slice.is_urgent == urgent else others).append(slice)
	_queue = others
	_mutex.unlock()
	return taken


func _take_discarded() -> Array[RID]:
	_mutex.lock()
	var discarded := _discarded
	_discarded = []
	_mutex.unlock()
	return discarded


func _record(slice: Slice, timestamp: String) -> void:
	errors.listen()
	slice.record(rd, timestamp)
	var error := errors.heard()
	if error:
		slice.error = "The renderer's device dropped some of the work. Godot says: " + error


func _note_time(slice: Slice, microseconds: float) -> void:
	slice.measured = microseconds
	if microseconds > 0.0 and slice.has_runs() and slice.on_measured.is_valid():
		var own_scale := slice.slowness() * slice.run_cost / slice.baked_cost
		scale = sqrt(scale * own_scale)
		slice.on_measured.call(slice)


func _free(objects: Array) -> void:
	for object: RID in objects:
		_mutex.lock()
		var was_owned := _owned.erase(object)
		_mutex.unlock()
		if was_owned:
			rd.free_rid(object)


func _free_all() -> void:
	_free(_owned.keys())
	pipelines.free_all()


static func _abandon(slice: Slice) -> void:
	slice.error = CLOSED
	slice.progress.post(2)
