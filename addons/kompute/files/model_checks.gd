@tool
extends RefCounted
## What the file of a network or a policy must keep to. docs/formats.md has the limits.

const Floats := preload("../values/floats.gd")
const Json := preload("json.gd")
const Safetensors := preload("safetensors.gd")
const Summary := preload("model_summary.gd")
## The tensors that standardise the input, and those that bring the outputs to the targets' units.
const STATISTICS: Array[String] = ["input.mean", "input.scale"]
const TARGET_STATISTICS: Array[String] = ["target.mean", "target.scale"]
const MEANINGS := ["", "logits", "binary_logits", "probabilities", "numbers"]
const COMPRESSED_TYPES := ["F32", "F16", "I8", "U8"]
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


## What is wrong with a file's descriptions, worded to follow "it is damaged: ", or nothing.
static func flaw(graph: Dictionary, summary: Summary) -> String:
	var names := [summary.about.get("parameters"), summary.about.get("statistics", [])]
	if not Json.fits(names, [[TYPE_STRING]]) or summary.inputs.is_empty():
		return "it lacks its parameters or its inputs"
	var packed: Variant = summary.about.get("compressed", [])
	if not Json.fits(packed, [TYPE_STRING]) or (packed and "dialect" not in graph):
		return "its compressed tensors are listed wrongly"
	if graph.get("nodes") is not Array:
		return "it lacks its operators"
	var limits := IMPORTED_LIMITS if "dialect" in graph else LIMITS
	var counts := {"operators": graph.nodes.size(), "numbers in a row": summary.row_size}
	for noun: String in limits:
		if counts[noun] > limits[noun]:
			return "it is beyond the limit of %d %s" % [limits[noun], noun]
	var spaces := {"observations": [OBSERVATION], "actions": [{"kind": TYPE_STRING}]}
	var about := summary.about
	var meaning: Variant = about.get("meaning", "")
	if meaning not in MEANINGS or not Json.fits(about.get("samples", 0.0), Json.COUNT):
		return "its training is described wrongly"
	if (
		summary.kind == "policy"
		and not (Json.fits(about, spaces) and about.actions.all(_is_action))
	):
		return "its observations or actions are described wrongly, or beyond the limits"
	return ""


## The same for its numbers. That takes a while, so it is left to kpcore where there is Python.
static func flaw_in_numbers(description: Dictionary, tensors: Dictionary) -> String:
	var changing := variables(description)
	var packed := compressed(description)
	for name in packed:
		if name not in tensors or tensors[name].dtype not in COMPRESSED_TYPES:
			return "%s cannot be a compressed tensor" % name.left(80)
	for name: String in tensors:
		var tensor: Safetensors.Tensor = tensors[name]
		var is_float := name in changing and (name not in packed or tensor.dtype == "F32")
		if is_float and not (tensor.dtype == "F32" and Floats.are_finite(tensor.data)):
			return "%s is not a finite float32 tensor" % name
	return _policy_flaw(description, tensors) if description.kind == "policy" else ""


## The names of the tensors that may differ between models that share plans, as keys.
static func variables(description: Dictionary) -> Dictionary[String, bool]:
	var names: Dictionary[String, bool] = {}
	var scaling := STATISTICS + ([] if description.get("kind") != "network" else TARGET_STATISTICS)
	for name: String in description.parameters + description.get("statistics", []) + scaling:
		names[name] = true
	names.merge(compressed(description))
	return names


## The same for the large tensors of float16 weights, or of quantised ones' codes and scales.
static func compressed(description: Dictionary) -> Dictionary[String, bool]:
	var names: Dictionary[String, bool] = {}
	for name: String in description.get("compressed", []):
		names[name] = true
	return names


static func _policy_flaw(description: Dictionary, tensors: Dictionary) -> String:
	for name: String in description.parameters + description.get("statistics", []):
		if name not in tensors or tensors[name].data.is_empty():
			return "it lacks %s" % name
		var values: PackedFloat32Array = tensors[name].data.to_float32_array()
		var is_weight: bool = name in description.parameters
		var is_size := not is_weight and name.get_extension() in ["count", "variance", "scale"]
		if is_size and Array(values).min() < 0.0:
			return "%s is negative" % name
		var is_wide: bool = name == "spread" and Array(values).max() > WIDEST_SPREAD
		if is_wide or (is_weight and Floats.find_beyond(values, LARGEST_WEIGHT) >= 0):
			return "%s holds a number far too large" % name
	return ""


static func _is_action(action: Dictionary) -> bool:
	if action.kind not in ACTIONS or not Json.fits(action, ACTIONS[action.kind]):
		return false
	if action.kind == "discrete":
		return "size" not in action
	var has_bounds: bool = action.low.size() == action.size and action.high.size() == action.size
	return has_bounds and Floats.find_beyond(action.low + action.high) < 0
