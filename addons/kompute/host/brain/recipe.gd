@tool
extends "../recipe.gd"
## What a [KomputeBrain]'s properties ask for.

const Field := preload("field.gd")
const Json := preload("../../files/json.gd")
const NetworkRecipe := preload("../network/recipe.gd")
const Spaces := preload("spaces.gd")
const KINDS := ["policy", "network"]
const FIXED_BODY := (
	"Its model has a body that cannot take more observations or actions here. Declare those that "
	+ "it was trained with, or extend it with Policy.extended in Python."
)


static func problem(settings: Variant, model: Resource) -> String:
	if settings.mode not in ["play", "imitate", "reinforce"]:
		return 'mode is "%s". Use "play", "imitate" or "reinforce".' % settings.mode
	var declared := spaces(settings, model)
	var about := _about(model)
	if model and model.layers and not (about or declared.problem):
		return NetworkRecipe.problem(settings, model)
	if not declared.problem and is_extended(settings, model, declared):
		return FIXED_BODY if "body" in about and "body" not in _scene_in(about) else ""
	return declared.problem


## Whether the model is a trained policy that lacks something which the node has.
static func is_extended(settings: Variant, model: Resource, declared: Spaces) -> bool:
	var about := _about(model)
	var gains_memory: bool = settings.memory > 0 and "memory" not in about
	return str(about.get("kind")) == "policy" and (declared.is_extended or gains_memory)


## The arguments of an untrained policy, as python/bridge/models.py takes them. If the model is a
## trained one, they have its layers.
static func design(settings: Variant, model: Resource) -> Dictionary:
	var declared := spaces(settings, model)
	var about := _about(model)
	var found := {
		"observations": declared.observations.fields.map(_observation),
		"actions": declared.actions.fields.map(_action),
		"hidden": Json.with_integers(about.get("hidden", settings.hidden_layers.duplicate())),
		"seed": settings.seed,
	}
	var scene := {"sensors": declared.sensor_names()} if declared.sensor_names() else {}
	if "body" in _scene_in(about):
		scene.body = _widened(Json.with_integers(about.scene.body), declared.observations)
	elif model and model.layers:
		scene.body = NetworkRecipe.design(settings, model)
	var memory: Variant = Json.with_integers(about.get("memory", settings.memory))
	return found.merged({"memory": memory} if memory else {}).merged(
		{"scene": scene} if scene else {}
	)


static func may_train(node: Node) -> bool:
	return node.mode != "play"


static func models(node: Node) -> Array:
	var model: Resource = node.model
	if problem(node, model):
		return []
	if not (model and model.content) or is_extended(node, model, spaces(node, model)):
		return [design(node, model)]
	# What a player saved with an earlier version of the game grows into the declared design.
	var is_policy := str(_about(model).get("kind")) == "policy"
	return [model.content, design(node, model)] if is_policy else [model.content]


static func requests(node: Node, architecture: RefCounted) -> Array:
	var found := [load(REQUEST).prediction(architecture, "play")]
	if architecture.summary.kind == "policy":
		found.append(load(REQUEST).learning(architecture, "", node))
	return found


static func warnings(node: Node) -> PackedStringArray:
	var model: Resource = node.model
	var found := [problem(node, model)]
	# Its agents may be in another scene, and bring sensors.
	if node.observations.is_empty() and node.actions and found[0].begins_with("Declare its"):
		found.clear()
	if node.mode != "play" and _about(model) and model._described().kind != "policy":
		found.append("This model was not trained by a brain, so it can only play. Set Mode.")
	found.erase("")
	return found


static func spaces(settings: Variant, model: Resource) -> Spaces:
	return Spaces.new(settings.observations, settings.actions, _about(model), settings._sensors)


static func _about(model: Resource) -> Dictionary:
	return model._described().about if model and model._has_weights() else {}


static func _scene_in(about: Dictionary) -> Dictionary:
	return about.scene if about.get("scene") is Dictionary else {}


# A body that takes the observations that are no images must take any new ones too.
static func _widened(body: Variant, observations: Spaces.Space) -> Variant:
	var shape: Variant = body.get("input_shape") if body is Dictionary else null
	if shape is not Array or shape.size() != 1:
		return body
	var width := 0
	for field in observations.fields:
		width += 0 if field.shape else maxi(field.choices, field.size)
	return body.merged({"input_shape": [width]}, true)


static func _observation(field: Field) -> Array:
	if field.choices:
		return [field.name, {"choices": field.choices, "start": field.first_value}]
	if field.shape:
		return [field.name, {"shape": Array(field.shape), "channels_last": field.has_channels_last}]
	return [field.name, field.size]


static func _action(field: Field) -> Array:
	var more := [field.first_value] if field.first_value else []
	if field.low != -1.0 or field.high != 1.0:
		more = [field.low, field.high]
	# A policy from Python may have other bounds for each number.
	if field.bounds.any(func(each: Array) -> bool: return each.min() != each.max()):
		more = field.bounds
	return [field.name, field.size, field.choices] + more
