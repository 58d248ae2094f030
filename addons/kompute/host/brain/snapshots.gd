@tool
extends RefCounted
## Takes the pictures of sensors as textures, where those give the same numbers as sense().

const Field := preload("field.gd")
const Snapshot := preload("../../executors/snapshot.gd")

# Whether the sensors of each script have textures that stand for sense().
var _scripts: Dictionary[Script, bool] = {}
# The sensors whose textures did not fit, and that would otherwise be rendered twice each time.
var _misfits: Dictionary[int, bool] = {}


## Whether an observation has the shape of a grey or a colour picture.
static func is_picture(field: Field) -> bool:
	return field.shape.size() == 3 and field.shape[0] in [1, 3] and not field.has_channels_last


## A sensor's picture now, or null if it must be had from sense().
func take(sensor: Node, field: Field, row: int) -> Snapshot:
	if not (is_picture(field) and _has_texture(sensor)) or sensor.get_instance_id() in _misfits:
		return null
	var snapshot := Snapshot.new()
	snapshot.texture = sensor.get_texture()
	snapshot.source = sensor
	snapshot.name = field.name
	snapshot.shape = Array(field.shape)
	snapshot.row = row
	if snapshot.fits():
		return snapshot
	_misfits[sensor.get_instance_id()] = true
	return null


# A sprite's own get_texture() does not count, and nor does one whose sense() is overridden alone.
func _has_texture(sensor: Node) -> bool:
	var script: Script = sensor.get_script()
	if script and script not in _scripts:
		var names := script.get_script_method_list().map(
			func(method: Dictionary) -> String: return method.name
		)
		_scripts[script] = names.count("get_texture") >= maxi(names.count("sense"), 1)
	return script and _scripts[script]
