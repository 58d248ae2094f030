@tool
extends RefCounted
## Those who were connected to a signal at one moment, so that news can go to them alone.

var _signal: Signal
var _connections: Array


func _init(source: Signal) -> void:
	_signal = source
	_connections = source.get_connections()


## Does what emitting the signal would, for those of them who are still connected.
func tell(value: Variant) -> void:
	for connection: Dictionary in _connections:
		var listener: Callable = connection.callable
		# An earlier listener may have freed the signal's object.
		var source := _signal.get_object()
		if not (source and listener.is_valid() and _signal.is_connected(listener)):
			continue
		if connection.flags & CONNECT_ONE_SHOT:
			_signal.disconnect(listener)
		if connection.flags & CONNECT_APPEND_SOURCE_OBJECT:
			listener = listener.bind(source)
		if connection.flags & CONNECT_DEFERRED:
			listener.call_deferred(value)
		else:
			listener.call(value)
