@tool
extends "../recipe.gd"
## What a [KomputeNetwork]'s properties ask for.

const Layers := preload("../../nodes/layers.gd")
const KINDS := ["network"]


## Why the node cannot open a model, if that is known without working out shapes.
static func problem(_settings: Variant, model: Resource) -> String:
	if not model:
		return "It has no model. Set its model to a KomputeModel."
	return "" if model._has_weights() else Layers.problem(model)


## What an untrained model is made from.
static func design(_settings: Variant, model: Resource) -> Dictionary:
	return Layers.design(model)


static func models(node: Node) -> Array:
	if problem(node, node.model):
		return []
	return [node.model.content] if node.model.content else [design(node, node.model)]


static func requests(node: Node, architecture: RefCounted) -> Array:
	var found := [load(REQUEST).prediction(architecture, "")]
	if node.carry:
		return [load(REQUEST).running(architecture, node.carry)] + found
	return found + [load(REQUEST).training(architecture, "", node.batch_size, node.frozen_layers)]


static func warnings(node: Node) -> PackedStringArray:
	var found := [problem(node, node.model)]
	if node.patience > 0 and node.validation_share == 0.0:
		found.append("Patience watches the validation loss. Set Validation Share too.")
	found.erase("")
	return found
