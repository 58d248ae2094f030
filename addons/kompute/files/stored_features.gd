@tool
extends RefCounted
## Reads the "features" of a model's description. docs/formats.md specifies them.

const Features := preload("../values/features.gd")
const Floats := preload("../values/floats.gd")
const Json := preload("json.gd")
const FORM := {"names": [TYPE_ARRAY], "fills": [TYPE_FLOAT], "limits": [[TYPE_FLOAT]]}
const FLAW := "its features are described wrongly"


## For a model with so many inputs. It is null if they are described wrongly.
static func read(description: Dictionary, width: int) -> Features:
	var features := Features.new()
	var stored: Variant = description.get("features", {"names": [], "fills": [], "limits": []})
	if not Json.fits(stored, FORM) or stored.fills.size() != stored.names.size():
		return null
	var is_sound: bool = stored.names.size() <= width and _are_modest(stored.fills)
	for place: int in stored.names.size():
		var name: Array = Json.with_integers(stored.names[place])
		is_sound = is_sound and name.size() == 2 and name[0] is String
		is_sound = is_sound and features.add(name[0], name[1], stored.fills[place])
	var last: int = (stored.names.size() if stored.names else width) - 1
	for own: Array in stored.limits:
		is_sound = is_sound and own.size() == 4 and Json.fits(own[0], [0, last]) and last >= 0
		is_sound = is_sound and _are_modest(own) and own[2] <= own[3]
		if is_sound:
			features.limits[int(own[0])] = Features.Limits.new(own.slice(1))
	return features if is_sound else null


# Godot's JSON may read 1e18 as a little more.
static func _are_modest(values: Array) -> bool:
	return Floats.find_beyond(values, 1.001 * Floats.MAX_FEATURE_VALUE) < 0
