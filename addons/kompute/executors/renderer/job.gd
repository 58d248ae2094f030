@tool
extends RefCounted
## Transfers and runs for a device, which it cuts into slices that each keep to a turn's time.

const Device := preload("device.gd")
const Pace := preload("../pace.gd")
const Pacer := preload("pacer.gd")
const Program := preload("program.gd")
const Result := preload("../../values/result.gd")
const Slice := preload("slice.gd")
const PIECE_BYTES := 1 << 19
## Godot keeps staging memory for all that one submission moves, and stalls once that is 128 MiB.
const SLICE_BYTES := 32 << 20
const BYTES_A_MICROSECOND := 2000.0
## Left over for costs that rise.
const HEADROOM := 0.9


class Command:
	## Either a program, with the dispatches that are done and those that are wanted in all,
	var program: Program
	var done := 0
	var count := 0
	var is_optional := false
	## or a transfer, which takes the RenderingDevice and the slice.
	var transfer: Callable
	var bytes := 0
	var cost := 0.0


## Why it cannot be done, or nothing.
var problem := ""

var _device: Device
var _pacer: Pacer
var _commands: Array[Command] = []
var _next := 0
var _has_repeated := false
var _slices: Array[Slice] = []


func _init(device: Device, pacer: Pacer = null) -> void:
	_device = device
	_pacer = pacer


func clear(buffer: RID, size: int) -> void:
	transfer(_clear.bind(buffer, size), size >> 4)


func write(buffer: RID, offset: int, bytes: PackedByteArray) -> void:
	for first in range(0, bytes.size(), PIECE_BYTES):
		var size := mini(PIECE_BYTES, bytes.size() - first)
		transfer(_write.bind(buffer, offset + first, bytes, first, size), size)


## Appends a buffer's bytes to [param pieces], in one or more arrays, by the end of [method wait].
func read(buffer: RID, offset: int, size: int, pieces: Array) -> void:
	for first in range(0, size, PIECE_BYTES):
		var part := mini(PIECE_BYTES, size - first)
		transfer(_read.bind(buffer, offset + first, part, pieces), part)


## [param work] moves [param size] bytes. It takes the RenderingDevice and the slice.
func transfer(work: Callable, size: int) -> void:
	_commands.append(Command.new())
	_commands[-1].transfer = work
	_commands[-1].bytes = size
	_commands[-1].cost = 1.0 + size / BYTES_A_MICROSECOND


## Turns that [param are_optional] are left out where a slice ends, except for the job's first.
func run(program: Program, turns := 1, are_optional := false) -> void:
	if program.steps and turns > 0:
		_commands.append(Command.new())
		_commands[-1].program = program
		_commands[-1].count = turns * program.steps.size()
		_commands[-1].is_optional = are_optional
		_commands[-1].cost = 0.0 if are_optional else turns * program.cost


## The expected GPU time in microseconds of what is left to do, but for optional turns.
func cost() -> float:
	var total := 0.0
	for index in range(_next, _commands.size()):
		total += _commands[index].cost
	return total


## Does all the work. With no [param pace] that is in one go, ahead of other work.
func perform(pace: Pace) -> Result:
	var recorded := record(pace)
	return recorded if recorded.failed else wait()


## Returns once all is recorded, so that another job may follow it.
func record(pace: Pace) -> Result:
	if problem:
		return Result.failure(problem)
	while _next < _commands.size():
		var ticket := _device.scheduler.wait_for_turn(pace) if pace else null
		var granted := 1000.0 * ticket.granted_ms if ticket else INF
		var slice := _cut(HEADROOM * granted) if granted > 0.0 else Slice.new()
		slice.is_urgent = pace == null
		if granted > 0.0:
			_device.submit(slice)
			slice.progress.wait()
			_slices.append(slice)
		if ticket:
			_device.scheduler.settle(
				ticket, (slice.measured if slice.measured else slice.cost) / 1000.0
			)
		if granted <= 0.0 or slice.error:
			return Result.failure(slice.error, FAILED if slice.error else ERR_SKIP)
	return Result.of()


## Waits for what was read.
func wait() -> Result:
	for slice in _slices:
		slice.progress.wait()
		if slice.error:
			return Result.failure(slice.error)
	return Result.of()


static func joined(pieces: Array) -> PackedByteArray:
	var bytes := PackedByteArray()
	for piece: PackedByteArray in pieces:
		bytes.append_array(piece)
	return bytes


func _cut(budget: float) -> Slice:
	var slice := Slice.new()
	var moved := 0
	if _pacer:
		slice.on_measured = _pacer.learn_from.bind(_pacer)
	while _next < _commands.size():
		var command := _commands[_next]
		if command.is_optional:
			# What follows the turns should fit in the same slice.
			if not _add_turns(slice, command, budget - minf(cost(), budget / 4.0)):
				break
		elif command.program:
			if not _add_steps(slice, command, budget):
				break
		elif slice.commands and slice.cost + command.cost > budget and command.cost > budget / 50.0:
			break
		elif moved >= SLICE_BYTES:
			break
		else:
			moved += command.bytes
			slice.commands.append(command.transfer)
			slice.cost += command.cost
		_next += 1
	return slice


# Each of these returns whether the command is over.
func _add_turns(slice: Slice, command: Command, budget: float) -> bool:
	var size := command.program.steps.size()
	var turns := maxi(int(minf((budget - slice.cost) / command.program.cost, 1 << 30)), 0)
	if turns * size < command.count:
		command.count = maxi(turns, int(not _has_repeated)) * size
		while _next + 1 < _commands.size() and _commands[_next + 1].is_optional:
			_commands.remove_at(_next + 1)
	command.is_optional = false
	_has_repeated = true
	return _add_steps(slice, command, budget if turns == 0 else INF)


@warning_ignore("integer_division")
func _add_steps(slice: Slice, command: Command, budget: float) -> bool:
	var program := command.program
	var size := program.steps.size()
	var left := command.count - command.done
	var turns := int(clampf((budget - slice.cost) / program.cost, 0.0, left / size))
	var count := turns * size
	var expected := turns * program.cost
	while count < left:
		var step := program.steps[(command.done + count) % size]
		# A dispatch that is larger than the budget gets a slice to itself.
		if slice.cost + expected + step.cost > budget and (count > 0 or slice.has_runs()):
			break
		count += 1
		expected += step.cost
	if count > 0:
		slice.add_run(program, command.done, count, expected)
	command.done += count
	return command.done == command.count


static func _clear(rd: RenderingDevice, _slice: Slice, buffer: RID, size: int) -> void:
	rd.buffer_clear(buffer, 0, size)


static func _write(
	rd: RenderingDevice,
	_slice: Slice,
	buffer: RID,
	offset: int,
	bytes: PackedByteArray,
	first: int,
	size: int
) -> void:
	rd.buffer_update(buffer, offset, size, bytes.slice(first, first + size) if first else bytes)


static func _read(
	rd: RenderingDevice, slice: Slice, buffer: RID, offset: int, size: int, pieces: Array
) -> void:
	slice.read(rd, buffer, offset, size, pieces)
