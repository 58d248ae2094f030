@tool
@icon("../icons/model.svg")
@abstract
class_name KomputeModelRunner
extends "learner.gd"
## What the nodes that run a [KomputeModel] have in common: opening, loading and saving it.

const Model := preload("model.gd")

## The layers and weights. Replacing or changing it cancels training.
@export var model: Model:
	set(value):
		if model:
			model.changed.disconnect(_on_model_changed)
		model = value
		if model:
			model.changed.connect(_on_model_changed)
		_on_model_changed()


func _get_configuration_warnings() -> PackedStringArray:
	return super() + _recipe().warnings(self)


## Starts Python or the renderer and hands it the model, off the main thread, so that the first
## blocking call does not wait for that. Await the result, which is whether the model can be used.
func prepare_async() -> Signal:
	return _linked().ask(&"prepare")


## Writes a [code].kpmodel[/code] file with the latest weights, even during training. A failure
## leaves an earlier file as it was. This blocks.
func save_model(path: String) -> Error:
	return _host().save_model(path)


## Sets [member model] to a new one from a [code].kpmodel[/code] or ONNX file, and cancels training.
## A failure changes nothing. This blocks, and starts Python if it is not running yet.
func load_model(path: String) -> Error:
	return _host().load_model(path)


## Like [method load_model], off the main thread. Await the result, which is whether it succeeded.
func load_model_async(path: String) -> Signal:
	return _linked().ask(&"load_model_async", [path])


func _recipe() -> Script:
	return load(_RECIPES % _family())


func _on_model_changed() -> void:
	_interrupt(&"on_model_changed")
	update_configuration_warnings()
