@tool
extends RefCounted
## Corrects the expected costs of one loaded plan by the times that its slices took.

const Slice := preload("slice.gd")

# How many times its expected cost the previous slice took.
var _last_ratio := INF


## A slice can be held up by the renderer, so a cost rises only if two in a row were slow.
func learn_from(slice: Slice, _self: RefCounted) -> void:
	var ratio := slice.slowness()
	slice.correct(minf(ratio, maxf(_last_ratio, 1.0)))
	_last_ratio = 1.0 if _last_ratio > 1.0 else ratio
