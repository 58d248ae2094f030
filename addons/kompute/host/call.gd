@tool
extends RefCounted
## A call on a node that returns at once, and whose work is done on another thread.
##
## Only the main thread may touch a node, so the work never refers to one.

## Callers await this. It comes on the main thread, even if the node is gone by then.
signal answered(value: Variant)

## The host's method, which takes this call and then the arguments.
var method: StringName
var arguments: Array
## The node, or a [Dictionary] of its properties if the call had to wait for the host to compile.
var settings: Variant
## What is answered if the work fails.
var fallback: Variant
## Gets the call on the main thread, just before it is answered, unless the host is gone.
var on_ended: Callable
## A Result, once the work has given one.
var result: RefCounted

var _work: Callable
# A callable does not keep its object alive.
var _worker: Object


func set_work(work: Callable) -> void:
	_work = work
	_worker = work.get_object()


## Does the work, and lets go of what it needed, since freeing large arrays takes a while.
func perform() -> RefCounted:
	var given: RefCounted = _work.call()
	_work = Callable()
	_worker = null
	return given


func deliver() -> void:
	if on_ended.is_valid():
		on_ended.call(self)
	answered.emit(fallback if result.failed else result.value)
