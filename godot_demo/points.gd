extends RefCounted
## The training data: the points that the player placed, and crowds scattered around them.

const NAMES: Array[String] = ["coral", "sky", "gold", "mint", "lilac"]
const PALETTE: Array[Color] = [
	Color("ff6b6b"), Color("4dabf7"), Color("ffd43b"), Color("38d9a9"), Color("b197fc")
]
const AREA := Rect2(-4.0, -3.0, 8.0, 6.0)
const EXAMPLE_CENTRES: Array[Vector2] = [
	Vector2(-2.2, -1.2), Vector2(1.7, -1.5), Vector2(-1.1, 1.5), Vector2(2.2, 1.1)
]
const PICTURE_SIZE := Vector2i(1024, 768)
## Drawing a whole crowd would hide the regions behind it.
const DRAWN_PER_CROWD := 50_000

var positions := PackedVector2Array()
var colours := PackedInt32Array()
## The placed points alone, as x, y and colour.
var placed := PackedVector3Array()
## A picture of a sample of the crowds.
var crowd_picture := Image.create_empty(PICTURE_SIZE.x, PICTURE_SIZE.y, false, Image.FORMAT_RGBA8)
## Stops [method make_crowd] early.
var is_abandoned := false

var _colours_in_use := PackedInt32Array()


func place(position: Vector2, colour: int) -> void:
	positions.append(position)
	colours.append(colour)
	placed.append(Vector3(position.x, position.y, colour))
	if colour not in _colours_in_use:
		_colours_in_use.append(colour)
		_colours_in_use.sort()


func colours_in_use() -> PackedInt32Array:
	return _colours_in_use.duplicate()


func add_examples() -> void:
	var random := RandomNumberGenerator.new()
	random.seed = 7
	for colour in EXAMPLE_CENTRES.size():
		for count in 16:
			var offset := Vector2(random.randfn(0.0, 0.65), random.randfn(0.0, 0.5))
			place(EXAMPLE_CENTRES[colour] + offset, colour)


## Scatters points around [param seeds], for [method add_crowd]. It is slow, so run it on a thread.
func make_crowd(count: int, seeds: PackedVector3Array, old_picture: Image) -> Dictionary:
	var random := RandomNumberGenerator.new()
	var new_positions := PackedVector2Array()
	var new_colours := PackedInt32Array()
	var picture: Image = old_picture.duplicate()
	for index in count:
		if is_abandoned:
			break
		var around := seeds[index % seeds.size()]
		var position := Vector2(random.randfn(around.x, 0.4), random.randfn(around.y, 0.4))
		new_positions.append(position)
		new_colours.append(int(around.z))
		if index < DRAWN_PER_CROWD and AREA.has_point(position):
			var pixel := Vector2i((position - AREA.position) / AREA.size * Vector2(PICTURE_SIZE))
			picture.set_pixelv(pixel.min(PICTURE_SIZE - Vector2i.ONE), PALETTE[int(around.z)])
	return {"positions": new_positions, "colours": new_colours, "picture": picture}


func add_crowd(crowd: Dictionary) -> void:
	positions.append_array(crowd.positions)
	colours.append_array(crowd.colours)
	crowd_picture = crowd.picture
