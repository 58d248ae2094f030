@tool
@icon("../icons/model.svg")
class_name KomputeModel
extends Resource
## A neural network's layers and weights, which a [KomputeNetwork] trains and runs.
##
## Set the layers up in the inspector, load a [code].kpmodel[/code] file, import an ONNX file, or
## write:
## [codeblock]
## var dense := KomputeModel.mlp([8, 64, 64, 3])
## var seeing := KomputeModel.new()
## seeing.input_shape = [1, 16, 16]
## seeing.add_layer("conv2d", {"channels": 8}).add_layer("relu").add_layer("flatten")
## seeing.add_layer("linear", {"units": 3})
## [/codeblock]
## It is plain data, and needs no Python. Nodes that share a model share what it learns. Changing
## [member input_shape], [member layers] or [member seed] discards the weights.

## Each kind of layer, with its settings and their defaults.
const LAYER_KINDS := {
	"linear": {"units": 64},
	"relu": {},
	"leaky_relu": {"slope": 0.01},
	"gelu": {},
	"silu": {},
	"tanh": {},
	"sigmoid": {},
	"softplus": {},
	"softmax": {},
	"conv2d": {"channels": 8, "kernel_size": 3, "stride": 1, "padding": 0},
	"max_pool2d": {"size": 2},
	"avg_pool2d": {"size": 2},
	"upsample": {"factor": 2},
	"flatten": {},
	"layer_norm": {},
	"dropout": {"rate": 0.5},
	"embedding": {"count": 16, "width": 8},
	"fourier_features": {"frequencies": 32, "scale": 1.0},
}
# Loaded on first use, to keep them out of the game's start-up.
const _FILES := "res://addons/kompute/files/files.gd"
const _LAYERS := "res://addons/kompute/nodes/layers.gd"
const _SUMMARY := "res://addons/kompute/files/model_summary.gd"

## The shape of one row: [code][features][/code], or [code][channels, height, width][/code].
@export var input_shape: PackedInt32Array:
	set(value):
		input_shape = value.duplicate()
		clear_weights()
## Decides the first weights, and the order in which training takes the samples.
@export_range(0, 1000, 1, "or_greater", "hide_control") var seed := 0:
	set(value):
		seed = value
		clear_weights()
## A [Dictionary] for each layer, with its [code]"kind"[/code] and its settings. Assign the whole
## array or call [method add_layer]: a change inside it goes unnoticed.
@export_storage var layers := []:
	set(value):
		layers = value.duplicate(true)
		clear_weights()
## The bytes of a [code].kpmodel[/code] file. It is empty until the model is trained or loaded.
@export_storage var content: PackedByteArray:
	set(value):
		var was_empty := content.is_empty()
		_mutex.lock()
		content = value
		_summary = null
		_mutex.unlock()
		if content.is_empty() != was_empty:
			notify_property_list_changed()
		emit_changed()

var _summary: Variant
# Training replaces the content while other threads may be reading it, to predict.
var _mutex := Mutex.new()
# True while a node hands over what it has learned.
var _is_learning := false


## Linear layers of these widths, the input's first, with [param activation] between them.
static func mlp(sizes: PackedInt32Array, activation := "relu") -> KomputeModel:
	var model: KomputeModel = new()
	model.input_shape = sizes.slice(0, 1)
	for index in range(1, sizes.size()):
		if index > 1:
			model.add_layer(activation)
		model.add_layer("linear", {"units": sizes[index]})
	return model


## Appends a layer of one of the [constant LAYER_KINDS], and returns the model.
func add_layer(kind: String, settings := {}) -> KomputeModel:
	layers += [{"kind": kind}.merged(settings)]
	return self


## Forgets all training, so that the weights start again from [member layers] and [member seed].
func clear_weights() -> void:
	content = PackedByteArray()


## Replaces the layers and weights with a [code].kpmodel[/code] file's. It runs no code from the
## file, so it is safe for what players send. A failure is logged, and changes nothing.
func load_file(path: String) -> Error:
	var found: RefCounted = load(_FILES).read_model(path)
	if found.failed:
		return _refuse(found.error, found.code)
	set_block_signals(true)
	input_shape = []
	layers = []
	set_block_signals(false)
	content = found.value
	notify_property_list_changed()
	return OK


## Writes a [code].kpmodel[/code] file with the weights of the last training that ended. A failure
## is logged, and leaves an earlier file as it was.
func save_file(path: String) -> Error:
	if content.is_empty():
		return _refuse("It has no weights to save yet. Train it first.", ERR_UNCONFIGURED)
	var written: RefCounted = load(_FILES).write(path, content)
	return _refuse(written.error, written.code) if written.failed else OK


## The shape of each input by name. An axis of any length, such as the batch's, is -1. This and
## the other descriptions are empty until the model is trained or loaded.
func get_inputs() -> Dictionary:
	return _described().inputs


## The shape of each output by name. The shape is empty where the file does not state it.
func get_outputs() -> Dictionary:
	return _described().outputs


## The string labels that the model has learned, in the order of its outputs.
func get_labels() -> PackedStringArray:
	return _described().labels


## The number of weights that training can change.
func get_parameter_count() -> int:
	return _described().parameter_count


## A [Dictionary] for each layer, with its [code]name[/code], [code]description[/code] and
## [code]shape[/code].
func get_layer_summaries() -> Array:
	return _described().layers


func _described() -> RefCounted:
	_mutex.lock()
	var summary: RefCounted = _summary if _summary else load(_SUMMARY).new(content)
	_summary = summary
	_mutex.unlock()
	return summary


func _learn(trained: PackedByteArray) -> void:
	_is_learning = true
	content = trained
	_is_learning = false


func _refuse(cause: String, code: Error) -> Error:
	push_error(("KomputeModel %s" % resource_path).strip_edges() + ": " + cause)
	return code


func _is_from_file() -> bool:
	return layers.is_empty() and not content.is_empty()


func _validate_property(property: Dictionary) -> void:
	if property.name in ["input_shape", "seed"] and _is_from_file():
		property.usage &= ~PROPERTY_USAGE_EDITOR


# The inspector shows the layers as a list, each with a menu of kinds and that kind's settings.
func _get_property_list() -> Array[Dictionary]:
	return load(_LAYERS).properties(self)


func _get(property: StringName) -> Variant:
	return load(_LAYERS).read(self, property) if property.begins_with("layer_") else null


func _set(property: StringName, value: Variant) -> bool:
	return property.begins_with("layer_") and load(_LAYERS).write(self, property, value)
