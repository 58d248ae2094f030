@tool
extends RefCounted
## What a [KomputeBrain]'s properties ask for, in the manner of network/recipe.gd.

const Spaces := preload("spaces.gd")
const KINDS := ["policy", "network"]


static func problem(settings: Variant, model: Resource) -> String:
	if settings.mode not in ["play", "imitate", "reinforce"]:
		return 'mode is "%s". Use "play", "imitate" or "reinforce".' % settings.mode
	if model and model.layers and not model._has_weights():
		return "A brain lays its own layers out. Clear its model, and set hidden_layers instead."
	return spaces(settings, model).problem


static func design(settings: Variant, model: Resource) -> Dictionary:
	var declared := spaces(settings, model)
	return {
		"observations":
		declared.observations.fields.map(func(f: Spaces.Field) -> Array: return [f.name, f.size]),
		"actions":
		declared.actions.fields.map(
			func(f: Spaces.Field) -> Array: return [f.name, f.size, f.choices]
		),
		"hidden": settings.hidden_layers.duplicate(),
		"seed": settings.seed,
	}


static func warnings(node: Node) -> PackedStringArray:
	var model: Resource = node.model
	var found := [problem(node, model)]
	var has_weights: bool = model != null and model._has_weights()
	if node.mode != "play" and has_weights and model._described().kind != "policy":
		found.append("This model was not trained by a brain, so it can only play. Set Mode.")
	found.erase("")
	return found


static func spaces(settings: Variant, model: Resource) -> Spaces:
	var about: Dictionary = model._described().about if model and model._has_weights() else {}
	return Spaces.new(settings.observations, settings.actions, about)
