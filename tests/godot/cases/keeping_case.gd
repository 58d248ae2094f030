extends "network_case.gd"
## A training whose weights tell how far it has come, so that none can be mistaken for later ones.
##
## The model is one weight and one bias, and its target is out of reach. Adam then raises both by
## the learning rate in each epoch. A model's height is their sum, counted in such epochs.

const Safetensors := preload("res://addons/kompute/files/safetensors.gd")
const RATE := 1.0 / 64
const ROW := [[1.0]]
const TARGET := [[1e7]]


func new_network() -> Network:
	return climber(Network.new(), Layers.mlp([1, 1]))


func climber(node: Network, layers: Layers) -> Network:
	node.model = layers
	node.device = device
	node.normalize = false
	node.learning_rate = RATE
	node.gpu_budget_ms = 0.5
	return node


## With no epochs it goes on until it is stopped.
func climb(node: Network, epochs := 0):
	node.epochs = epochs
	node.train(ROW, TARGET)


## Waits until the training has reported more than so many epochs, and gives their number.
func beyond(node: Network, epochs: int) -> int:
	var reported := 0
	while reported <= epochs:
		reported = (await node.progress)[0]
	return reported


## It is NAN for a model without weights.
func height_in(content: PackedByteArray) -> float:
	var file := Safetensors.decode(content)
	if file.failed:
		return NAN
	var tensors: Dictionary = file.value.tensors
	var weight: float = tensors["linear_1.weight"].data.decode_float(0)
	return (weight + tensors["linear_1.bias"].data.decode_float(0)) / (2 * RATE)


func height_at(path: String) -> float:
	return height_in(FileAccess.get_file_as_bytes(path))


func live_height(node: Network) -> float:
	return node.predict(ROW)[0] / (2 * RATE)


func check_height(found: float, least: float, most: float, what: String):
	var slack := 0.25 + absf(found) / 1000
	var message := "%s: %s is not from %s to %s" % [what, found, least, most]
	check(found >= least - slack and found <= most + slack, message)


func set_each_property_to_its_value(object: Object):
	for property in object.get_property_list():
		var is_shown: bool = property.usage & (PROPERTY_USAGE_EDITOR | PROPERTY_USAGE_STORAGE)
		var is_own: bool = property.usage & PROPERTY_USAGE_SCRIPT_VARIABLE
		if (is_shown or is_own) and property.name != "script" and property.name[0] != "_":
			object.set(property.name, object.get(property.name))


func write(path: String, content: PackedByteArray):
	FileAccess.open(path, FileAccess.WRITE).store_buffer(content)
