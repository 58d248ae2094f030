@tool
extends RefCounted
## How a tensor holds a picture: whole in one row, or a pixel to a row.

const Sight := preload("../sight.gd")
const CHANNELS: Array[int] = [1, 3, 4]

## It is 0 if the tensor is no picture.
var channels := 0
var size: Vector2i
## The rows that the picture takes, and the pixels in each.
var rows := 1
var pixels_in_row := 1

var _is_planar := false


## [param shape] is that of one row. [param resolution] applies if a row is one pixel.
func _init(shape: Array, resolution: Vector2i) -> void:
	var axes := PackedInt32Array(shape)
	if axes.size() == 1:
		channels = axes[0]
		size = resolution
		rows = size.x * size.y
		return
	if axes.size() == 2:
		axes.insert(0, 1)
	if axes.size() == 3 and (axes[0] in CHANNELS or axes[2] in CHANNELS):
		_is_planar = axes[0] in CHANNELS
		channels = axes[0] if _is_planar else axes[2]
		size = Vector2i(axes[2], axes[1]) if _is_planar else Vector2i(axes[1], axes[0])
		pixels_in_row = size.x * size.y


func has_colours() -> bool:
	return channels in CHANNELS


func has_positions() -> bool:
	return channels == 2


func has_sound_size() -> bool:
	return size == size.clampi(1, Sight.LONGEST_SIDE)


## The first eight settings of shaders/vision/picture.glsl, for [param count] rows from
## [param first], at a byte offset of a buffer.
func settings(first: int, count: int, offset: int) -> PackedInt32Array:
	var pitches := [1, pixels_in_row] if _is_planar else [channels, 1]
	var pixels := [first * pixels_in_row, count * pixels_in_row]
	return [size.x, size.y] + pixels + [offset >> 2] + pitches + [channels]
