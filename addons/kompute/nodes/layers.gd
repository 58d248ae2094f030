@tool
extends RefCounted
## Checks the layers that a [KomputeModel] describes, and offers them to the inspector.

const Model := preload("model.gd")


## What the network is made from, with every setting filled in.
static func design(model: Model) -> Dictionary:
	var filled := model.layers.map(
		func(layer: Dictionary) -> Dictionary: return {}.merged(layer).merged(_defaults(layer))
	)
	return {"input_shape": model.input_shape, "layers": filled, "seed": model.seed}


## Why no network can be made from them, as far as that is known without working out shapes.
static func problem(model: Model) -> String:
	var shape := model.input_shape
	if model.layers.is_empty():
		return "The model has no layers. Add some, or load a file."
	if shape.is_empty() or Array(shape).min() < 1:
		return "The model's input_shape is %s. Give the shape of a row, such as [8]." % [shape]
	for index in model.layers.size():
		var found := _problem_of(model.layers[index])
		if found:
			return "Layer %d %s" % [index, found]
	return ""


## The inspector's list of layers, each with a menu of kinds and that kind's settings.
static func properties(model: Model) -> Array[Dictionary]:
	var list: Array[Dictionary] = []
	if model._is_from_file():
		return list
	list.append({"name": "layer_count", "type": TYPE_INT, "class_name": "Layers,layer_"})
	var menu := {"hint": PROPERTY_HINT_ENUM, "hint_string": ",".join(Model.LAYER_KINDS.keys())}
	for index in model.layers.size():
		list.append(menu.merged({"name": "layer_%d/kind" % index, "type": TYPE_STRING}))
		var settings := _defaults(model.layers[index])
		for key: String in settings:
			list.append({"name": "layer_%d/%s" % [index, key], "type": typeof(settings[key])})
	for property in list:
		property.usage = PROPERTY_USAGE_EDITOR
	list[0].usage |= PROPERTY_USAGE_ARRAY
	return list


## The value of one of [method properties], or null.
static func read(model: Model, property: String) -> Variant:
	if property == "layer_count":
		return model.layers.size()
	var index := _layer_of(model, property)
	if index < 0:
		return null
	var key := property.get_slice("/", 1)
	return model.layers[index].get(key, _defaults(model.layers[index]).get(key))


## Sets one of [method properties], and returns whether it is one.
static func write(model: Model, property: String, value: Variant) -> bool:
	var index := _layer_of(model, property)
	if index < 0 and property != "layer_count":
		return false
	if is_same(read(model, property), value):
		return true
	var key := property.get_slice("/", 1)
	var layers := model.layers.duplicate(true)
	if index < 0:
		layers = layers.slice(0, value)
		while layers.size() < value:
			layers.append({"kind": "linear"})
	elif key == "kind":
		layers[index] = {"kind": value}
	else:
		layers[index][key] = value
	model.layers = layers
	if index < 0 or key == "kind":
		model.notify_property_list_changed()
	return true


static func _problem_of(layer: Variant) -> String:
	if layer is not Dictionary or layer.get("kind") not in Model.LAYER_KINDS:
		var kinds := ", ".join(Model.LAYER_KINDS.keys())
		return "is %s. Give it one of these kinds: %s." % [layer, kinds]
	var known := _defaults(layer)
	for key: Variant in layer:
		if str(key) != "kind" and key not in known:
			return '(%s) has no setting "%s". It has %s.' % [layer.kind, key, known.keys()]
		var is_switch := known.get(key) is bool
		var types := [TYPE_BOOL] if is_switch else [TYPE_INT, TYPE_FLOAT]
		if key in known and typeof(layer[key]) not in types:
			var wanted := "true or false" if is_switch else "a number"
			return "(%s) has %s = %s. Give %s." % [layer.kind, key, var_to_str(layer[key]), wanted]
	return ""


static func _defaults(layer: Variant) -> Dictionary:
	return Model.LAYER_KINDS.get(layer.get("kind"), {}) if layer is Dictionary else {}


static func _layer_of(model: Model, property: String) -> int:
	var number := property.get_slice("/", 0).trim_prefix("layer_")
	if not ("/" in property and number.is_valid_int()) or int(number) >= model.layers.size():
		return -1
	return int(number)
