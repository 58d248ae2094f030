@tool
extends RefCounted
## The ports that a batch has read.

const Port := preload("port.gd")

## Each port's rows, with no gaps between them.
var parts: Dictionary[String, PackedByteArray] = {}

var _ports: Dictionary[String, Port]


func _init(ports: Dictionary[String, Port]) -> void:
	_ports = ports


func floats(port: String) -> PackedFloat32Array:
	return parts[port].to_float32_array()


func real(port: String, index := 0) -> float:
	return parts[port].decode_float(4 * index)


func whole(port: String) -> int:
	return parts[port].decode_u32(0)


## What the value of an enumeration stands for.
func name_in(port: String) -> String:
	var names := _ports[port].names
	return names[whole(port)] if whole(port) < names.size() else ""


## The bytes of the ports whose names have a prefix, by the rest of their names.
func with_prefix(prefix := Port.TENSOR) -> Dictionary[String, PackedByteArray]:
	var found: Dictionary[String, PackedByteArray] = {}
	for port in parts:
		if port.begins_with(prefix):
			found[port.trim_prefix(prefix)] = parts[port]
	return found
