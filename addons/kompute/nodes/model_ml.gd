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
	_params = _host().request("ports.train", device, {"y": y, "xi": xi, "xj": xj}, _params)


## A 0 or a 1 for each pair of features. It is empty on failure.
func predict(xi: Variant, xj: Variant) -> Array:
	if _params.is_empty():
		_host().fail("The model is not trained yet. Call train() first.")
		return []
	return Array(_host().request("ports.predict", _params, {"xi": xi, "xj": xj}, []))


## The two weights and the bias, as [code][w1, w2, b][/code]. It is empty before training.
func get_params() -> Array:
	return _params.duplicate()
