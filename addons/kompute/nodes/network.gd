@tool
@icon("../icons/network.svg")
class_name KomputeNetwork
extends "model_runner.gd"
## Trains a neural network while the game keeps running, and predicts with it.
##
## [codeblock]
## network.model = KomputeModel.mlp([2, 32, 2])
## network.train([[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "other", "other", "same"])
## if await network.finished:
##     print(network.predict_classes([1, 0]))  # ["other"]
## [/codeblock]
## Wherever rows are expected, pass one row or many: an [Array] of numbers, of arrays or of vectors,
## a vector, or a packed array. A row may also be a [Dictionary] of named numbers, vectors and
## strings, with null for a gap. A flat [PackedFloat32Array] is the fastest. Results come flat, row
## after row, and are empty on failure. During training they use the latest weights.

## [code]"mixed"[/code] lets a GPU's matrix units multiply in float16, which is faster and less
## exact. Other devices and the renderer ignore it. Changing it cancels training.
@export_enum("float32", "mixed") var precision := "float32":
	set(value):
		var differs := value != precision
		precision = value
		if differs:
			_interrupt(&"reopen")

## For [method run]: the names of outputs, each with that of the input that it feeds in the next
## call, as a recurrent model's memory does. Those values stay on the device, and start as zeros.
## Leave such inputs out, and expect no such outputs.
@export var carry: Dictionary = {}:
	set(value):
		_state += int(value != carry)
		carry = value

@export_group("Training")
## The passes over the samples that [method train] makes. At 0 it goes on until [method cancel].
@export_range(0, 10000, 1, "or_greater") var epochs := 100
## How many samples each gradient step uses.
@export_range(1, 4096, 1, "or_greater") var batch_size := 64
## The optimiser's learning rate. Lower it if the loss jumps about or diverges.
@export_range(0.00001, 1.0, 0.00001, "or_greater", "exp") var learning_rate := 0.003
## The loss function. [code]"auto"[/code] takes [code]"cross_entropy"[/code] for several outputs and
## one label or class index for each row, [code]"bce"[/code] for one output and string labels, and
## [code]"mse"[/code] otherwise.
@export_enum("auto", "mse", "huber", "bce", "cross_entropy") var loss := "auto"
## How gradients change the weights. [code]"sgd"[/code] has a momentum of 0.9.
@export_enum("adam", "adamw", "sgd") var optimizer := "adam"
## Whether the model scales its input, and a regression its targets. [code]"auto"[/code] does so for
## a new model whose data need it, as pixels and hit points do. It may also be [code]true[/code] or
## [code]false[/code]. The scaling follows the data, and is saved with the model.
@export_custom(PROPERTY_HINT_ENUM, "auto,true,false") var normalize: Variant = "auto":
	set(value):
		var spelt := "auto" if value == null else str(value)
		normalize = {"auto": "auto", "true": true, "false": false}.get(spelt, value)
## [code]"balanced"[/code] makes a rare class count as much as a common one. A script may also give
## a [Dictionary] with a weight for each label, such as [code]{"cheat": 10.0}[/code].
@export_custom(PROPERTY_HINT_ENUM, "none,balanced") var class_weight: Variant = "none"
## How strongly training pulls the weights towards zero, which counters overfitting.
@export_range(0.0, 1.0, 0.0001) var weight_decay := 0.0
## A gradient whose norm is larger than this is scaled down to it. At 0 there is no limit.
@export_range(0.0, 10.0, 0.01, "or_greater") var clip_norm := 0.0
## The share of the samples given to [method train] that is held out to measure the validation loss.
@export_range(0.0, 0.9, 0.01) var validation_share := 0.0
## Stops after this many epochs without a better validation loss, and goes back to the best weights.
## At 0 it never stops early.
@export_range(0, 100, 1, "or_greater") var patience := 0
## The layers that training leaves unchanged, by names such as [code]"linear_1"[/code].
@export var frozen_layers: PackedStringArray

# How often the state has been reset.
var _state := 0


# The inspector shows a menu only for a string.
func _validate_property(property: Dictionary) -> void:
	if property.name in ["normalize", "class_weight"] and get(property.name) is not Dictionary:
		property.type = TYPE_STRING


## Starts training and returns at once, cancelling any training in progress. [param data] is a
## [KomputeDataset], whose later samples join in, or rows with their [param targets] and, if some
## should count more than others, their [param sample_weights].
## [br][br]
## It goes on from the model's weights: call [method KomputeModel.clear_weights] to start afresh.
func train(data: Variant, targets: Variant = null, sample_weights: Variant = null) -> void:
	_linked().train(&"train", [data, targets, sample_weights])


## The model's outputs. This blocks: use [method predict_async] for large batches.
func predict(rows: Variant) -> PackedFloat32Array:
	return _host().predict("predict", rows)


## Like [method predict], on another thread: [code]var y = await network.predict_async(rows)[/code].
func predict_async(rows: Variant) -> Signal:
	return _linked().ask(&"predict_async", ["predict", rows])


## The likeliest class of each row: a [PackedStringArray] if the model has string labels, and
## otherwise a [PackedInt32Array] of the largest outputs' indices. This blocks.
func predict_classes(rows: Variant) -> Variant:
	return _host().predict("classes", rows)


## Like [method predict_classes], on another thread. Await the result.
func predict_classes_async(rows: Variant) -> Signal:
	return _linked().ask(&"predict_async", ["classes", rows])


## Each row's probability of each class, in the order of [method get_labels]. This blocks.
func predict_proba(rows: Variant) -> PackedFloat32Array:
	return _host().predict("probabilities", rows)


## Like [method predict_proba], on another thread. Await the result.
func predict_proba_async(rows: Variant) -> Signal:
	return _linked().ask(&"predict_async", ["probabilities", rows])


## Runs a model that has several inputs or outputs, as ONNX models do. It takes rows for each name
## in [method KomputeModel.get_inputs], and gives a flat packed array for each output. An input
## with several axes of any length goes as [code]{"values": rows, "shape": [1, 3, 64, 48]}[/code].
## This blocks.
func run(inputs: Dictionary) -> Dictionary:
	return _host().run(inputs)


## Like [method run], on another thread. Await the result.
func run_async(inputs: Dictionary) -> Signal:
	return _linked().ask(&"run_async", [inputs])


## Forgets what [member carry] has kept, so that the next call starts from zeros.
func reset_state() -> void:
	_state += 1


## The string labels that the network knows, in the order in which it met them.
func get_labels() -> PackedStringArray:
	if _has_host():
		return _link.made.labels()
	return model.get_labels() if model else PackedStringArray()


## The mean loss of each epoch of the latest training.
func get_loss_history() -> PackedFloat32Array:
	return _link.made.loss_history() if _has_host() else PackedFloat32Array()


func _family() -> String:
	return "network"


func _hidden_settings() -> Array[String]:
	return ["_state"]
