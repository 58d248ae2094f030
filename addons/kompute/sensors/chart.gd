@tool
extends RefCounted
## Draws labelled bars and pictures on a [Control], from the top down, during one of its redraws.

const Planes := preload("../values/planes.gd")
const MARGIN := 8.0
const GAP := 4.0
const STRIP_HEIGHT := 30.0
const PICTURE_HEIGHT := 96.0
const MOST_PICTURES := 8
const TRACK := Color(1, 1, 1, 0.08)

## How far down it has drawn.
var bottom := MARGIN
## What it has written, for screen readers.
var text := PackedStringArray()

var _canvas: Control
var _font: Font
var _font_size: int
var _ink: Color
var _width: float
var _line: float
# A canvas does not keep the textures that it draws alive.
var _textures: Array[Texture2D] = []


func _init(canvas: Control) -> void:
	_canvas = canvas
	_font = canvas.get_theme_font(&"font", &"Label")
	_font_size = roundi(canvas.get_theme_font_size(&"font_size", &"Label") * 0.8)
	_ink = canvas.get_theme_color(&"font_color", &"Label")
	_width = maxf(canvas.size.x - 2.0 * MARGIN, 1.0)
	_line = _font.get_height(_font_size)


func heading(title: String) -> void:
	bottom += GAP if text else 0.0
	text.append(title)
	_write(title, 0.0, 1.0, HORIZONTAL_ALIGNMENT_LEFT, 1.0)
	bottom += _line + GAP


## One line: a label, a track that is filled between two shares of its length, and a figure.
func bar(label: String, from: float, to: float, figure: String, color: Color) -> void:
	var track := Rect2(MARGIN + 0.36 * _width, bottom + 0.2 * _line, 0.31 * _width, 0.6 * _line)
	_canvas.draw_rect(track, TRACK)
	var filled := track
	filled.position.x += track.size.x * clampf(minf(from, to), 0.0, 1.0)
	filled.size.x = maxf(track.size.x * minf(absf(to - from), 1.0), 1.0)
	_canvas.draw_rect(filled, color)
	caption(label, figure, 0.35)


## One line of text, whose label may take this share of the width.
func caption(label: String, figure := "", share := 0.6) -> void:
	text.append(("%s %s" % [label, figure]).strip_edges())
	_write(label, 0.0, share, HORIZONTAL_ALIGNMENT_LEFT, 0.65)
	_write(figure, share, 1.0 - share, HORIZONTAL_ALIGNMENT_RIGHT, 1.0)
	bottom += _line


## Upright bars side by side, on a scale that includes 0. There is one colour, or one for each.
func strip(values: PackedFloat32Array, low: float, high: float, colors: PackedColorArray) -> void:
	var area := Rect2(MARGIN, bottom + 2.0, _width, STRIP_HEIGHT)
	_canvas.draw_rect(area, TRACK)
	# More bars than pixels would cost time and show nothing more.
	var count := mini(values.size(), ceili(_width))
	var step := _width / maxi(count, 1)
	for place in count:
		var index := floori(float(place) * values.size() / count)
		var zero := remap(0.0, low, high, area.end.y, area.position.y)
		var tip := remap(clampf(values[index], low, high), low, high, area.end.y, area.position.y)
		var corner := Vector2(MARGIN + place * step, minf(minf(zero, tip), area.end.y - 2.0))
		var extent := Vector2(maxf(step - 1.0, 1.0), maxf(absf(tip - zero), 2.0))
		_canvas.draw_rect(Rect2(corner, extent), colors[index % colors.size()])
	bottom = area.end.y + GAP


## Three channels make one picture in colour, and others a grey one each. [param high] is white.
func pictures(values: PackedFloat32Array, shape: PackedInt32Array, high: float) -> void:
	var pixels := Vector2i(shape[-1], shape[-2])
	var channels := shape[0] if shape.size() == 3 else 1
	var count := 1 if channels == 3 else mini(channels, MOST_PICTURES)
	var zoom := minf(PICTURE_HEIGHT / pixels.y, ((_width + GAP) / count - GAP) / pixels.x)
	var area := Rect2(Vector2(MARGIN, bottom + 2.0), pixels * zoom)
	for index in count:
		var planes := [0, 1, 2] if channels == 3 else [index, index, index]
		var picture := CanvasTexture.new()
		picture.diffuse_texture = ImageTexture.create_from_image(
			Planes.to_image(values, pixels, planes)
		)
		picture.texture_filter = CanvasItem.TEXTURE_FILTER_NEAREST
		_textures.append(picture)
		_canvas.draw_texture_rect(picture, area, false, Color(Color.WHITE / high, 1.0))
		_canvas.draw_rect(area, Color(_ink, 0.2), false)
		area.position.x += area.size.x + GAP
	bottom = area.end.y + GAP


# The start and the length are shares of the width.
func _write(
	words: String, start: float, length: float, side: HorizontalAlignment, opacity: float
) -> void:
	var place := Vector2(MARGIN + start * _width, bottom + _font.get_ascent(_font_size))
	_canvas.draw_string(
		_font, place, words, side, length * _width, _font_size, Color(_ink, opacity)
	)
