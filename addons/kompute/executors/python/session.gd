@tool
extends "../session.gd"
## A session that python/bridge/sessions.py keeps.

const Interpreter := preload("interpreter.gd")
const Scheduler := preload("../scheduler.gd")

var handle: int

var _interpreter: Interpreter
var _scheduler: Scheduler


func _init(interpreter: Interpreter) -> void:
	_interpreter = interpreter
	handle = interpreter.new_handle()


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE:
		_interpreter.release(handle)


func describe(about: Dictionary, scheduler: Scheduler) -> void:
	ports = Port.all_from(about.ports)
	sizes = about.sizes
	device = about.device
	device_reason = about.device_reason
	_scheduler = scheduler


func submit(batch: Batch, pace: Pace) -> Result:
	var work: Variant = _encoded(batch)
	while true:
		var ticket := _scheduler.wait_for_turn(pace)
		var reply := Result.failure("", ERR_SKIP)
		if ticket.granted_ms > 0.0:
			reply = _interpreter.request("sessions.advance", [handle, work, ticket.granted_ms])
		_scheduler.settle(ticket, 0.0 if reply.failed else reply.value.device_ms)
		if reply.code == ERR_INVALID_DATA:
			return Result.failure(problem_with(batch), reply.code)
		if reply.failed:
			return reply
		if "parts" in reply.value:
			var readout := Readout.new(ports)
			readout.parts.assign(reply.value.parts)
			return Result.of(readout)
		work = null
	return null


func _encoded(batch: Batch) -> Dictionary:
	var work := {
		"writes": [], "runs": [], "repeats": [], "closing": [], "reads": Array(batch.reads)
	}
	for write in batch.writes:
		var is_array: bool = write.value is PackedFloat32Array
		var data: Variant = write.value if is_array else ports[write.port].encode(write.value)
		work.writes.append([write.port, data, write.first_row, write.width])
	for part: String in ["runs", "repeats", "closing"]:
		for run: Batch.Run in batch.get(part):
			work[part].append([run.program, run.turns])
	return work
