@tool
extends RefCounted
## What the file of a network or a policy must keep to. docs/formats.md has the limits.

const Floats := preload("floats.gd")
const Json := preload("../files/json.gd")
const Summary := preload("../files/model_summary.gd")
## The tensors that standardise the input.
const STATISTICS: Array[String] = ["input.mean", "input.scale"]
const LIMITS := {"operators": 10_000, "numbers in a row": 1 << 27}
const IMPORTED_LIMITS := {"operators": 100_000, "numbers in a row": 1 << 29}
# Beyond these two, a policy's action could come out as NaN.
const LARGEST_WEIGHT := 1e12
const WIDEST_SPREAD := 50.0

const OBSERVATION := {"name": TYPE_STRING, "size": [1, 1 << 24]}
const WIDTH := [1, 65536]
const ACTIONS := {
	"discrete": {"choices": WIDTH, "start": [-65536, 65536]},
	"continuous": {"size": WIDTH, "low": [TYPE_FLOAT], "high": [TYPE_FLOAT]},
}


## Why an unpacked file cannot be used, worded to follow "it is damaged: ". It is empty if it can.
static func flaw(file: Dictionary, summary: Summary) -> String:
	var names := [file.model.get("parameters"), file.model.get("statistics", [])]
	if not Json.fits(names, [[TYPE_STRING]]) or summary.inputs.is_empty():
		return "it lacks its parameters or its inputs"
	if file.graph.get("nodes") is not Array:
		return "it lacks its operators"
	var limits := IMPORTED_LIMITS if "dialect" in file.graph else LIMITS
	var counts := {"operators": file.graph.nodes.size(), "numbers in a row": summary.row_size}
	for noun: String in limits:
		if counts[noun] > limits[noun]:
			return "it is beyond the limit of %d %s" % [limits[noun], noun]
	var changing := variables(file.model)
	for name: String in file.tensors:
		var tensor: Dictionary = file.tensors[name]
		if name in changing and not (tensor.dtype == "F32" and Floats.are_finite(tensor.data)):
			return "%s is not a finite float32 tensor" % name
	return _policy_flaw(file) if summary.kind == "policy" else ""


## The names of the tensors that may differ between models that share plans, as keys.
static func variables(description: Dictionary) -> Dictionary[String, bool]:
	var names: Dictionary[String, bool] = {}
	for name: String in description.parameters + description.get("statistics", []) + STATISTICS:
		names[name] = true
	return names


## [code]{low, high, whole}[/code] for each number of a sound policy's actions.
static func action_bounds(description: Dictionary) -> Dictionary:
	var bounds := {"low": [], "high": [], "whole": []}
	for action: Dictionary in description.actions:
		var is_choice: bool = action.kind == "discrete"
		bounds.low.append_array([action.start] if is_choice else action.low)
		bounds.high.append_array([action.start + action.choices - 1] if is_choice else action.high)
		for index: int in 1 if is_choice else action.size:
			bounds.whole.append(is_choice)
	return bounds


static func _policy_flaw(file: Dictionary) -> String:
	var spaces := {"observations": [OBSERVATION], "actions": [{"kind": TYPE_STRING}]}
	if not (Json.fits(file.model, spaces) and file.model.actions.all(_is_action)):
		return "its observations or actions are described wrongly, or beyond the limits"
	var parameters := variables({"parameters": file.model.parameters})
	for name: String in variables(file.model):
		if name not in file.tensors or file.tensors[name].data.is_empty():
			return "it lacks %s" % name
		var values: PackedFloat32Array = file.tensors[name].data.to_float32_array()
		if name.get_extension() in ["count", "variance", "scale"] and Array(values).min() < 0.0:
			return "%s is negative" % name
		var is_weight := name in parameters and name not in STATISTICS
		var is_wide: bool = name == "spread" and Array(values).max() > WIDEST_SPREAD
		if is_wide or (is_weight and Floats.find_odd(values, LARGEST_WEIGHT) >= 0):
			return "%s holds a number far too large" % name
	return ""


static func _is_action(action: Dictionary) -> bool:
	if action.kind not in ACTIONS or not Json.fits(action, ACTIONS[action.kind]):
		return false
	if action.kind == "discrete":
		return "size" not in action
	var has_bounds: bool = action.low.size() == action.size and action.high.size() == action.size
	return has_bounds and Floats.find_odd(action.low + action.high) < 0
