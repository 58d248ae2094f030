@tool
extends RefCounted
## One call of an operation, which is a coroutine: it pauses while the GPU works.

## The service has given the operation its next slice.
signal resumed

const Device := preload("device.gd")
const Reading := preload("reading.gd")
const Reply := preload("../service/reply.gd")

## The node's [code]device[/code]: [code]"renderer"[/code] or [code]"auto"[/code].
var wanted_device: String
## A blocking call must never pause, so it has the local device and not the renderer's.
var is_blocking: bool
var is_cancelled := false
## Whether it has the use of the local device, until it ends.
var has_local_device := false
## The job's controls, as they are now.
var controls := {}
## What the node hears at each pause.
var report := {}

var _error := ""
var _ending: Reply


func begin(operation: Callable, arguments: Array) -> void:
	var result: Variant = await operation.callv([self] + arguments)
	_ending = (
		Reply.new(Reply.Status.FAILED, _error) if _error else Reply.new(Reply.Status.DONE, result)
	)


## Ends the call in failure, once the operation returns. It returns null, for the operation to.
func fail(message: String) -> Variant:
	_error = _error if _error else message
	return null


func has_failed() -> bool:
	return not _error.is_empty()


## Returns whether the bytes have come. They have unless the call was cancelled.
func wait_for(reading: Reading, device: Device) -> bool:
	if not reading.is_ready:
		device.finish()
	while not reading.is_ready and not is_cancelled:
		await resumed
	return not is_cancelled


func reply() -> Reply:
	return _ending if _ending else Reply.new(Reply.Status.MORE_NEXT_FRAME, report.duplicate())
