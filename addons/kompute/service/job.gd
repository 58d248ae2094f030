@tool
extends RefCounted
## An operation that runs on the worker. Its signals come on the main thread.
##
## A job never refers to its node, so the node can be freed while the worker is busy.

## A slice of work is done.
signal progressed(report: Dictionary)
## The job is over. [param error] is empty unless it failed.
signal ended(result: Variant, error: String)
## Follows [signal ended] with the result, or [member fallback] without one. Callers await this.
signal answered(value: Variant)

const Home := preload("home.gd")
const Reply := preload("reply.gd")

var home: Home
## With none, the worker calls the only argument, and that gives the result.
var operation: String
var arguments: Array
var fallback: Variant
## Settings that the operation reads before each slice. Change the values, never the keys.
var controls := {}
var is_cancelled := false

# Only the worker uses these two.
var is_started := false
var next_frame := 0


func _init(
	new_home: Home, new_operation: String, new_arguments: Array, new_fallback: Variant = null
) -> void:
	home = new_home
	operation = new_operation
	arguments = new_arguments
	fallback = new_fallback


## Emits the signals for a reply. Once cancelled, a job reports nothing but its end.
func deliver(reply: Reply) -> void:
	if not reply.is_final():
		if not is_cancelled:
			progressed.emit(reply.value)
		return
	var result: Variant = fallback if is_cancelled or reply.has_failed() else reply.value
	ended.emit(result, reply.value if reply.has_failed() and not is_cancelled else "")
	answered.emit(result)
	# The worker may drop the last reference, and must not then touch a node's connections.
	for own: Signal in [progressed, ended, answered]:
		for connection in own.get_connections():
			own.disconnect(connection.callable)
