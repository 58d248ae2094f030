@tool
extends RefCounted
## The part of a job that a device records in one go.

const Program := preload("program.gd")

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

# Each is a program, its first dispatch and their count.
var _runs: Array[Array] = []


func add_run(program: Program, first: int, count: int, expected: float) -> void:
	commands.append(program.record.bind(first, count))
	_runs.append([program, first, count])
	cost += expected
	run_cost += expected
	baked_cost += expected * program.baked_cost / program.cost


func has_runs() -> bool:
	return not _runs.is_empty()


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


func _receive(bytes: PackedByteArray, pieces: Array, _self: RefCounted) -> void:
	pieces.append(bytes)
	open_reads -= 1
	if open_reads == 0 and on_arrived.is_valid():
		on_arrived.call(self)
