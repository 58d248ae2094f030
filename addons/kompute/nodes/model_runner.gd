@tool
extends "learner.gd"
## What the nodes that run a [KomputeModel] have in common: opening, loading and saving it.

const Model := preload("model.gd")
const _NO_MODEL := "It has no model. Set its model to a KomputeModel."

## The layers and weights. Replacing or changing it cancels training.
@export var model: Model:
	set(value):
		if model:
			model.changed.disconnect(_on_model_changed)
		model = value
		if model:
			model.changed.connect(_on_model_changed)
		_on_model_changed()

# One of drivers/, made on first use. Godot compiles this script at start-up, and that one later.
var _driver: RefCounted


func _get_configuration_warnings() -> PackedStringArray:
	var warnings := super()
	if _problem():
		warnings.append(_problem())
	return warnings


## The devices that can be asked for. Await the result. It also serves as a warm-up.
func list_devices_async() -> Signal:
	_driven()
	return super()


## Starts Python and hands it the model, off the main thread, so that the first blocking call does
## not wait for that. Await the result, which is whether the model can be used.
func prepare_async() -> Signal:
	return _driven().prepare()


## Writes a [code].kpmodel[/code] file with the latest weights, even during training. A failure
## leaves an earlier file as it was. This blocks.
func save_model(path: String) -> Error:
	return _driven().save_model(path)


## Sets [member model] to a new one from a [code].kpmodel[/code] or ONNX file, and cancels training.
## A failure changes nothing. This blocks, and starts Python if it is not running yet.
func load_model(path: String) -> Error:
	return _driven().load_model(path)


## Like [method load_model], off the main thread. Await the result, which is whether it succeeded.
func load_model_async(path: String) -> Signal:
	return _driven().load_model_async(path)


# Overridden to name the driver, and the module of each back end.
func _family() -> String:
	return ""


func _problem(of: Model = model) -> String:
	return of._problem() if of else _NO_MODEL


# Overridden to say more than the model does.
func _source(of: Model = model) -> Dictionary:
	return of._source()


func _properties(names: Array) -> Dictionary:
	var values := {}
	for property: String in names:
		values[property] = get(property)
	return values


func _driven() -> RefCounted:
	if not _driver:
		_driver = load(_ADDON + "drivers/%s.gd" % _family()).new(self)
	return _driver


func _begin_training(operation: String, settings: Dictionary, data: Array) -> void:
	_driven().on_training_begun()
	super(operation, settings, data)


func _on_model_changed() -> void:
	# Of two nodes that train one model, the last to end wins.
	if _driver and not (_driver.is_storing or (model and model._is_learning and is_training())):
		_driver.forget()
	update_configuration_warnings()


func _on_progressed(report: Dictionary) -> void:
	_driver.on_progressed(report)
	super(report)


func _on_ended(ok: bool, error: String) -> void:
	_driver.on_ended(ok)
	super(ok, error)
