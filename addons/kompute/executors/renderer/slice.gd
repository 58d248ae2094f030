@tool
extends RefCounted
## The part of a job that a device records in one go.

const Program := preload("program.gd")
## A long run is timed in this many equal parts.
const PARTS := 4

## Each takes the RenderingDevice and this slice.
var commands: Array[Callable] = []
## Its GPU time in microseconds: as expected, and as measured if that is known yet.
var cost := 0.0
var measured := 0.0
## The part of its cost that is for dispatches, and what those were baked to cost.
var run_cost := 0.0
var baked_cost := 0.0
## Whether a caller is waiting for it, so that it goes ahead of paced work.
var is_urgent := false
## Gets the slice on the device's thread, once [member measured] is known.
var on_measured: Callable
## What Godot logged while it was recorded.
var error := ""
## Posted once it has been recorded, and once more when what it reads has arrived.
var progress := Semaphore.new()
var open_reads := 0
## Gets the slice when the last of those has arrived.
var on_arrived: Callable

var _is_timed := false
var _has_parts := false
# Each is a program, its first dispatch and their count.
var _runs: Array[Array] = []

@warning_ignore("integer_division")
func add_run(program: Program, first: int, count: int, expected: float) -> void:
	var size := program.steps.size()
	var part := 0 if _has_parts else count / size / PARTS * size
	for index in PARTS if part else 0:
		commands.append_array([_mark, program.record.bind(first, part)])
	if part:
		commands.append(_mark)
		_has_parts = true
	if count > PARTS * part:
		commands.append(program.record.bind(first, count - PARTS * part))
	_runs.append([program, first, count])
	cost += expected
	run_cost += expected
	baked_cost += expected * program.baked_cost / program.cost


## Records it. With a [param name], its timestamps begin with one of that name.
func record(rd: RenderingDevice, name: String) -> void:
	_is_timed = not name.is_empty()
	if _is_timed:
		rd.capture_timestamp(name)
	for command in commands:
		command.call(rd, self)
	_mark(rd, self)
	commands.clear()


func timestamp_count() -> int:
	return PARTS + 3 if _has_parts else 2


## Its own GPU time in microseconds, from the index of its first timestamp. It is 0 where the driver
## has no timestamps, as on Metal.
func time_from(rd: RenderingDevice, first: int) -> float:
	# The class reference says microseconds, but these are nanoseconds.
	var times := range(first, first + timestamp_count()).map(rd.get_captured_timestamp_gpu_time)
	var parts := []
	for index in range(1, times.size() - 2):
		parts.append(times[index + 1] - times[index])
	# The GPU may turn to the renderer's work in between, which shows as parts that are slower.
	var others := 0
	for part: int in parts:
		others += part - parts.min()
	return maxi(times[-1] - times[0] - others, 0) / 1000.0


func has_runs() -> bool:
	return not _runs.is_empty()


## The measured time of its dispatches over their expected time. The transfers' share of the
## measurement is unknown, so of the ratios that would fit it, this is the nearest to 1.
func slowness() -> float:
	return clampf(1.0, measured / cost, measured / run_cost)


## Multiplies the expected cost of each dispatch that it ran.
func correct(factor: float) -> void:
	var done: Dictionary[Program, bool] = {}
	for run in _runs:
		if run[0] not in done:
			run[0].correct(run[1], run[2], factor)
			done[run[0]] = true


## Asks for some of a buffer's bytes, which are appended to [param pieces].
func read(rd: RenderingDevice, buffer: RID, offset: int, size: int, pieces: Array) -> void:
	# A callable does not keep its object alive, but it does keep its arguments.
	if rd.buffer_get_data_async(buffer, _receive.bind(pieces, self), offset, size) == OK:
		open_reads += 1


func _mark(rd: RenderingDevice, _self: RefCounted) -> void:
	if _is_timed:
		rd.capture_timestamp("Kompute goes on")


func _receive(bytes: PackedByteArray, pieces: Array, _self: RefCounted) -> void:
	pieces.append(bytes)
	open_reads -= 1
	if open_reads == 0 and on_arrived.is_valid():
		on_arrived.call(self)
