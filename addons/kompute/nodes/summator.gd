@tool
@icon("../icons/summator.svg")
class_name KomputeSummator
extends "kompute_node.gd"
## Keeps a running total on the GPU, as Kompute's example for Godot 3 did.

## [code]"vulkan"[/code] for the strongest device, or [code]"vulkan:N"[/code]. A change applies
## after [method reset].
@export_custom(PROPERTY_HINT_ENUM_SUGGESTION, "vulkan") var device := "vulkan"

var _total := 0.0


## Adds to the total, as 32-bit floats. This blocks, and starts Python if it is not running yet.
func add(value: float) -> void:
	_total = _host().add(_total, value)


## The sum of what was added since the last [method reset].
func get_total() -> float:
	return _total


## Sets the total to zero.
func reset() -> void:
	_total = 0.0
	_interrupt(&"reset")
