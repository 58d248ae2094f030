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
## It is plain data, and needs no Python. It has the latest weights even during training, and nodes
## that share it share those. Another [member input_shape], [member layers] or [member seed]
## discards them, except that a file's weights outlast a new seed.

const Weights := preload("../files/weights.gd")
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
	"gru": {"units": 32, "return_sequences": false},
	"lstm": {"units": 32, "return_sequences": false},
	"conv1d": {"channels": 16, "kernel_size": 3, "stride": 1, "padding": 0},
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

## The shape of one row: [code][features][/code], [code][steps, features][/code] for a sequence, or
## [code][channels, height, width][/code] for an image.
@export var input_shape: PackedInt32Array:
	set(value):
		input_shape = value.duplicate()
		_on_design_set("input_shape")
## The random seed for the first weights, and for the order in which training takes the samples.
@export_range(0, 1000, 1, "or_greater", "hide_control") var seed := 0:
	set(value):
		seed = value
		# A file's weights cannot be made again from a seed.
		if not _is_from_file():
			_on_design_set("seed")
## A [Dictionary] for each layer, with its [code]"kind"[/code] and its settings. After a change
## inside the array, assign it again.
@export_storage var layers := []:
	set(value):
		layers = value.duplicate(true)
		_on_design_set("layers")
## The bytes of a [code].kpmodel[/code] file. It is empty until the model is trained or loaded.
@export_storage var content: PackedByteArray:
	get:
		return _held().content()
	set(value):
		if not _held().holds(value):
			_replace(value)

# Other threads may open the model, to predict, so the mutex guards what follows it.
var _mutex := Mutex.new()
var _weights := Weights.new()
# A copy of the shape, seed and layers behind the weights. The game can change the arrays in place.
var _design := {"input_shape": PackedInt32Array(), "seed": 0, "layers": []}
var _summary: RefCounted
# The id of the architecture that it describes, or 0 for the bytes that the model was given.
var _summary_of := 0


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
	_replace(PackedByteArray())


## Replaces the layers and weights with a [code].kpmodel[/code] file's. It runs no code from the
## file, so it is safe for what players send. A failure is logged, and changes nothing.
func load_file(path: String) -> Error:
	var files: Script = load(_FILES)
	var found: RefCounted = files.note_load(path, files.read_model(path), self)
	if found.failed:
		return _refuse(found.error, found.code)
	set_block_signals(true)
	input_shape = []
	layers = []
	set_block_signals(false)
	_replace(found.value)
	notify_property_list_changed()
	return OK


## Writes a [code].kpmodel[/code] file with the latest weights, even during training. A failure
## is logged, and leaves an earlier file as it was.
func save_file(path: String) -> Error:
	var bytes := content
	if bytes.is_empty():
		return _refuse("It has no weights to save yet. Train it first.", ERR_UNCONFIGURED)
	var written: RefCounted = load(_FILES).write(path, bytes)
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
	var file := _held().latest()
	return (file.labels if file else _described().labels).duplicate()


## The number of weights that training can change.
func get_parameter_count() -> int:
	return _described().parameter_count


## A [Dictionary] for each layer, with its [code]name[/code], [code]description[/code] and
## [code]shape[/code].
func get_layer_summaries() -> Array:
	return _described().layers


func _held() -> Weights:
	_mutex.lock()
	var weights := _weights
	_mutex.unlock()
	return weights


# Unlike reading the content, this packs no file.
func _has_weights() -> bool:
	return not _held().is_empty()


func _described() -> RefCounted:
	_mutex.lock()
	var file := _weights.latest()
	var id: int = file.architecture.get_instance_id() if file else 0
	if not _summary or id != _summary_of:
		_summary = load(_SUMMARY).new(file.to_content() if file else content)
		_summary_of = id
	var summary := _summary
	_mutex.unlock()
	return summary


func _replace(bytes: PackedByteArray) -> void:
	var was_empty := not _has_weights()
	_mutex.lock()
	_weights = Weights.new(bytes)
	_summary = null
	_note_design()
	_mutex.unlock()
	if bytes.is_empty() != was_empty:
		notify_property_list_changed()
	emit_changed()


func _note_design() -> void:
	_design.input_shape = input_shape.duplicate()
	_design.seed = seed
	_design.layers = layers.duplicate(true)


func _on_design_set(property: String) -> void:
	_mutex.lock()
	var differs: bool = get(property) != _design[property]
	_mutex.unlock()
	if differs:
		clear_weights()


# A node calls this when its training first has weights, and when that stops.
func _on_learned() -> void:
	_held().settle()
	notify_property_list_changed()
	emit_changed()


func _refuse(cause: String, code: Error) -> Error:
	push_error(("KomputeModel %s" % resource_path).strip_edges() + ": " + cause)
	return code


func _is_from_file() -> bool:
	return layers.is_empty() and _has_weights()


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
