@tool
extends "../recipe.gd"
## What a [KomputeText]'s properties ask for.

const Architecture := preload("../../files/architecture.gd")
const KINDS := ["network"]
const TASKS: Array[String] = ["embed", "generate"]
const NO_TOKENIZER := "It has no tokenizer. Give it a KomputeTokenizer with the model's own file."


## Why the node cannot open a model, if that is known without reading it.
static func problem(_settings: Variant, model: Resource) -> String:
	if model and model._has_weights():
		return ""
	return "It has no language model. Set its model to an ONNX file."


## Whether a node may want it, going by the usual name of a language model's input.
static func is_language_model(architecture: Architecture) -> bool:
	return architecture.is_imported and "input_ids" in architecture.summary.inputs


## The one of the [constant TASKS] that a model seems made for.
static func task_of(architecture: Architecture) -> String:
	return "generate" if "logits" in architecture.summary.outputs else "embed"


static func needs_gpu() -> bool:
	return true


static func models(node: Node) -> Array:
	return [] if problem(node, node.model) else [node.model.content]


static func requests(_node: Node, architecture: RefCounted) -> Array:
	return [load(REQUEST).text(architecture, "")]


static func warnings(node: Node) -> PackedStringArray:
	var has_tokenizer: bool = node.tokenizer and not node.tokenizer._held().content.is_empty()
	var found := [problem(node, node.model), "" if has_tokenizer else NO_TOKENIZER]
	return found.filter(func(warning: String) -> bool: return warning != "")
