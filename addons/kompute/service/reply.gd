@tool
extends RefCounted
## Python's answer to one request.

## The same order as in bridge/dispatch.py.
enum Status { DONE, FAILED, MORE_NOW, MORE_NEXT_FRAME }

var status: Status
## The result, the error message, or a report of progress, as [member status] says.
var value: Variant


func _init(new_status: Status, new_value: Variant) -> void:
	status = new_status
	value = new_value


func has_failed() -> bool:
	return status == Status.FAILED


func is_final() -> bool:
	return status == Status.DONE or status == Status.FAILED
