@tool
@icon("../icons/model.svg")
@abstract class_name KomputeModelRunner
extends "learner.gd"
## What the nodes that run a [KomputeModel] have in common: opening, loading and saving it.

const Model := preload("model.gd")

## The layers and weights. Replacing, loading or clearing it cancels training.
@export var model: Model:
	set(value):
		if value == model:
			return
		if model:
			model.changed.disconnect(_follow_model)
		model = value
		if model:
			model.changed.connect(_follow_model)
		_follow_model()

# Where the model kept its weights when it last changed. Learning leaves them in the same place.
var _known_weights: RefCounted


func _get_configuration_warnings() -> PackedStringArray:
	return super() + _recipe().warnings(self)


## Starts Python or the renderer and hands it the model, off the main thread, so that the first
## blocking call does not wait for that. Await the result, which is whether the model can be used.
func prepare_async() -> Signal:
	return _linked().ask(&"prepare")


## Writes a [code].kpmodel[/code] file with the latest weights, even during training. A failure
## leaves an earlier file as it was. This blocks, and first waits for any [method load_model_async]
## of that file. If loading the file had failed, it is kept under another name.
func save_model(path: String) -> Error:
	return _host().save_model(path)


## Sets [member model] to a new one from a [code].kpmodel[/code] or ONNX file, and cancels training.
## A failure changes nothing. This blocks, and starts Python if it is not running yet.
func load_model(path: String) -> Error:
	return _host().load_model(path)


## Like [method load_model], off the main thread. Await the result, which is whether it succeeded.
func load_model_async(path: String) -> Signal:
	return _linked().ask_to_load(path)


# Gives the node a model for the weights that it is learning, which does not cancel that.
func _adopt(weights: RefCounted) -> void:
	var made := Model.new()
	made._weights = weights
	_known_weights = weights
	model = made


# Learning changes the model too, and a node that is in step with that has nothing to do.
func _follow_model() -> void:
	var weights: RefCounted = model._held() if model else null
	var is_behind: bool = not _link or (_has_host() and not _link.made.is_in_step())
	if weights != _known_weights or is_behind:
		_known_weights = weights
		_on_model_changed()


func _on_model_changed() -> void:
	_interrupt(&"on_model_changed")
	update_configuration_warnings()
