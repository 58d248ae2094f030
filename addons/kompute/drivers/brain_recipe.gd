@tool
extends RefCounted
## What a [KomputeBrain]'s properties ask of a back end, in the manner of network_recipe.gd.

const Spaces := preload("spaces.gd")
const SETTINGS: Array[String] = [
	"rollout",
	"batch_size",
	"epochs",
	"learning_rate",
	"discount",
	"entropy",
	"examples",
	"seed",
	"mode",
	"device",
]


static func problem(node: Node, model: Resource) -> String:
	if node.mode not in ["play", "imitate", "reinforce"]:
		return 'mode is "%s". Use "play", "imitate" or "reinforce".' % node.mode
	if model and model.layers and not model.content:
		return "A brain lays its own layers out. Clear its model, and set hidden_layers instead."
	return spaces(node, model).problem


static func source(node: Node, model: Resource) -> Dictionary:
	var values := spaces(node, model).source()
	values.merge({"content": model.content} if model and model.content else {})
	return values.merged({"hidden": node.hidden_layers.duplicate(), "seed": node.seed})


static func settings(node: Node) -> Dictionary:
	var values := {}
	for name in SETTINGS:
		values[name] = node.get(name)
	return values


static func warnings(node: Node) -> PackedStringArray:
	var model: Resource = node.model
	var found := [problem(node, model)]
	if node.mode != "play" and model and model.content and model._described().kind != "policy":
		found.append("This model was not trained by a brain, so it can only play. Set Mode.")
	found.erase("")
	return found


static func spaces(node: Node, model: Resource) -> Spaces:
	var about: Dictionary = model._described().about if model and model.content else {}
	return Spaces.new(node.observations, node.actions, about)
