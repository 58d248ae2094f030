@tool
extends RefCounted
## What stays the same while a network or a policy trains. Models that have it share their plans.

const Checks := preload("model_checks.gd")
const Files := preload("files.gd")
const Json := preload("json.gd")
const OutputHead := preload("output_head.gd")
const Safetensors := preload("safetensors.gd")
const Summary := preload("model_summary.gd")
const COMPRESSED := (
	"The model's weights are float16 or quantised, so it cannot be trained. Select its ONNX file, "
	+ 'set Weights to "float32" in the Import dock, and import it again.'
)

## As the file has it, since the digest is of this text.
var graph: String
var description: Dictionary
var summary: Summary
var is_imported: bool
## Those of the first model that had this architecture.
var tensors: Dictionary[String, Safetensors.Tensor]

# Each of these is worked out when it is first needed, under the mutex.
var _mutex := Mutex.new()
var _content := PackedByteArray()
var _digest := ""
var _flaw: Variant
var _head: Variant


## A file's bytes with these tensors, and these entries in its description.
func pack(own: Dictionary, learned := {}) -> PackedByteArray:
	return Files.pack(Files.MODEL, [graph, Json.stringify(description.merged(learned, true))], own)


## The bytes of a file that has [member tensors].
func content() -> PackedByteArray:
	_mutex.lock()
	if _content.is_empty():
		_content = pack(tensors)
	_mutex.unlock()
	return _content


## Of all that plans depend on. kpcore/bake/source.py finds the same.
func digest() -> String:
	_mutex.lock()
	if _digest.is_empty():
		var names := PackedStringArray(tensors.keys())
		names.sort()
		var text := graph
		var fixed := {}
		var variables := Checks.variables(description)
		var compressed := Checks.compressed(description)
		for name in names:
			text += name + str(tensors[name].shape)
			text += tensors[name].dtype if name in compressed else ""
			if name not in variables:
				fixed[name] = tensors[name]
		_digest = Safetensors.digest(text, fixed)
	_mutex.unlock()
	return _digest


## What its last operator makes of the outputs: "probabilities", "class_ids" or nothing.
func head() -> String:
	_mutex.lock()
	if _head == null:
		_head = OutputHead.meaning_of(Json.parse(graph))
	_mutex.unlock()
	return _head


## Why it cannot be trained, or nothing.
func training_problem() -> String:
	return COMPRESSED if Checks.compressed(description) else ""


## Why [member tensors] cannot be used, or nothing.
func problem() -> String:
	_mutex.lock()
	if _flaw == null:
		_flaw = Checks.flaw_in_numbers(description, tensors)
	_mutex.unlock()
	return Files.damaged("The model", _flaw).error if _flaw else ""
