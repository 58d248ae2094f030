@tool
@icon("../icons/model_ml.svg")
class_name KomputeModelML
extends "kompute_node.gd"
## Logistic regression on two features, as Kompute's example for Godot 3 did it.
##
## It is here for ports. [KomputeLogisticRegression] takes any number of features and classes, and
## does not block.

## [code]"vulkan"[/code] for the strongest device, or [code]"vulkan:N"[/code].
@export_custom(PROPERTY_HINT_ENUM_SUGGESTION, "vulkan") var device := "vulkan"

var _params := []


## Learns the labels [param y], each 0 or 1, from the features [param xi] and [param xj], in 100
## steps on the GPU. This blocks. If it fails, the model keeps the weights that it had.
func train(y: Variant, xi: Variant, xj: Variant) -> void:
	var columns := [_column.bind("y", y), _column.bind("xi", xi), _column.bind("xj", xj)]
	_params = _driven().request("ports.train", [device] + columns, _params)


## A 0 or a 1 for each pair of features. It is empty on failure.
func predict(xi: Variant, xj: Variant) -> Array:
	if _params.is_empty():
		_driven().fail("The model is not trained yet. Call train() first.")
		return []
	var arguments := [_params, _column.bind("xi", xi), _column.bind("xj", xj)]
	return Array(_driven().request("ports.predict", arguments, PackedInt32Array()))


## The two weights and the bias, as [code][w1, w2, b][/code]. It is empty before training.
func get_params() -> Array:
	return _params.duplicate()


static func _column(what: String, values: Variant) -> Variant:
	if typeof(values) < TYPE_ARRAY:
		return "%s is of type %s. Pass an array of numbers." % [what, type_string(typeof(values))]
	for value: Variant in values:
		if not (value is float or value is int or value is bool):
			return "%s holds a value of type %s. Pass numbers." % [what, type_string(typeof(value))]
	return PackedFloat64Array(Array(values))
