@tool
extends RefCounted
## A blocking request to a running Python that takes floats and gives floats, and codes no Variant.
##
## It takes a third of an ordinary request's time. A failure gives no floats and no reason, which
## the caller then gets by an ordinary request.

# The same as in bridge/dispatch.py. No Variant begins with this byte.
const MARK := 255
const HEAD_BYTES := 48

var _head: PackedByteArray


func _init(operation: String, handle: int) -> void:
	var text := ("%s %d" % [operation, handle]).rpad(HEAD_BYTES - 1)
	_head = PackedByteArray([MARK]) + text.to_ascii_buffer()


func run(values: PackedFloat32Array) -> PackedFloat32Array:
	var request := _head + values.to_byte_array()
	var reply: PackedByteArray = ClassDB.class_call_static(&"KomputeHost", &"invoke", request)
	return reply.to_float32_array()
