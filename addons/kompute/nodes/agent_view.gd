@tool
@icon("../icons/agent_view.svg")
class_name KomputeAgentView
extends Control
## Shows what one [KomputeAgent] saw at its latest decision, and what its brain made of that.
##
## Numbers are bars, and images and grids are pictures. Each choice has a bar for its probability,
## and the one that was taken stands out. It grows as tall as it needs, and does no work while it is
## hidden.

const Chart := preload("../sensors/chart.gd")
const Field := preload("../host/brain/field.gd")
const Lines := preload("../sensors/lines.gd")
const _SEEN := Color("8fd3ff")
const _CHOSEN := Color("ffd166")
const _ALLOWED := Color("7d87a3")
const _FORBIDDEN := Color("ff6b6b")
# More numbers or choices than this share one strip, and have no line each.
const _MOST_LINES := 8

## The agent to show. It may be changed or freed at any time.
@export var agent: Node:
	set(value):
		agent = value
		_ranges.clear()
		queue_redraw()
		update_configuration_warnings()

var _chart: Chart
# The brain's count of decisions at the last redraw.
var _decisions := -1
# The lowest and the highest value that each observation has had, from 0 to 1 at least.
var _ranges: Dictionary[String, Vector2] = {}


func _notification(what: int) -> void:
	if what in [NOTIFICATION_READY, NOTIFICATION_VISIBILITY_CHANGED]:
		set_process_internal(is_visible_in_tree() and not Engine.is_editor_hint())
	elif what == NOTIFICATION_INTERNAL_PROCESS and _count_decisions() != _decisions:
		queue_redraw()


func _get_configuration_warnings() -> PackedStringArray:
	var script: Script = agent.get_script() if is_instance_valid(agent) else null
	while script and script.get_global_name() != &"KomputeAgent":
		script = script.get_base_script()
	if is_instance_valid(agent) and not script:
		return ["Agent is not a KomputeAgent. Choose the agent, and not its character."]
	return []


func _get_minimum_size() -> Vector2:
	return Vector2(240, _chart.bottom + Chart.MARGIN if _chart else 0.0)


func _draw() -> void:
	draw_rect(Rect2(Vector2.ZERO, size), Color(0.04, 0.05, 0.07, 0.8))
	_chart = Chart.new(self)
	_decisions = _count_decisions()
	accessibility_description = ""
	if _decisions < 0:
		_chart.heading("No agent with a brain" if not Engine.is_editor_hint() else "Agent view")
	elif _decisions == 0:
		_chart.heading("No decision yet")
	else:
		var spaces: RefCounted = agent._joined._declared()
		_chart.heading("Observations")
		for field: Field in spaces.observations.fields:
			_draw_observation(field, agent.get_observation(field.name))
		_chart.heading("Actions")
		for field: Field in spaces.actions.fields:
			# A disabled agent and the player's have no action.
			if agent._slot < 0:
				_chart.caption(field.name, "none")
			elif field.choices:
				_draw_choices(field)
			else:
				_draw_amounts(field)
		accessibility_description = "\n".join(_chart.text)
	update_minimum_size()


# It is -1 if there is no agent that takes part.
func _count_decisions() -> int:
	var brain: Variant = agent.get("_joined") if is_instance_valid(agent) else null
	return brain.get_decision_count() if is_instance_valid(brain) else -1


func _draw_observation(field: Field, values: PackedFloat32Array) -> void:
	if values.size() != field.size:
		_chart.caption(field.name, "not seen")
		return
	var extent := _widen_range(field.name, values)
	var groups := _groups_of_rays(field.name)
	if field.choices:
		_chart.caption(field.name, "choice %d" % values[0])
	elif field.shape:
		_chart.caption(field.spelt())
		_chart.pictures(values, field.shape, extent.y)
	elif groups:
		_draw_rays(field.name, values, 1 + groups.size())
	elif field.size > _MOST_LINES:
		_chart.caption(field.spelt(), "%.2f to %.2f" % [extent.x, extent.y])
		_chart.strip(values, extent.x, extent.y, [_SEEN])
	else:
		var reach := maxf(-extent.x, extent.y)
		_draw_numbers(field, values, Vector2(-reach if extent.x else 0.0, reach), _SEEN)


# A bar for each ray's nearness, in the colour of the group that it hit.
func _draw_rays(label: String, values: PackedFloat32Array, stride: int) -> void:
	var nearness := PackedFloat32Array()
	var colors := PackedColorArray()
	for start in range(0, values.size(), stride):
		var ray := values.slice(start, start + stride)
		nearness.append(ray[0])
		colors.append(Lines.color_of_ray(ray))
	_chart.caption(label, "%d rays" % nearness.size())
	_chart.strip(nearness, 0.0, 1.0, colors)


func _draw_choices(field: Field) -> void:
	var chosen: int = agent.get_action(field.name)
	var chances: PackedFloat32Array = agent.get_action_probabilities(field.name)
	var colors := PackedColorArray()
	for choice in chances.size():
		colors.append(_FORBIDDEN if chances[choice] == 0.0 else _ALLOWED)
	if chosen < colors.size():
		colors[chosen] = _CHOSEN
	if chances.is_empty() or chances.size() > _MOST_LINES:
		_chart.caption(field.name, "took %d" % chosen)
		_chart.strip(chances, 0.0, Array(chances).max() if chances else 1.0, colors)
		return
	for choice in chances.size():
		var figure := "%d%%" % roundi(100.0 * chances[choice])
		if colors[choice] != _ALLOWED:
			figure = "took " + figure if choice == chosen else "forbidden"
		_chart.bar("%s %d" % [field.name, choice], 0.0, chances[choice], figure, colors[choice])


func _draw_amounts(field: Field) -> void:
	var taken: Variant = agent.get_action(field.name)
	var values: PackedFloat32Array = taken if taken is PackedFloat32Array else [taken]
	if values.size() > _MOST_LINES:
		_chart.caption(field.spelt())
		_chart.strip(values, minf(field.low, 0.0), maxf(field.high, 0.0), [_CHOSEN])
	else:
		_draw_numbers(field, values, Vector2(field.low, field.high), _CHOSEN)


# Each bar grows from 0, or from the end of its range that is nearer to 0.
func _draw_numbers(field: Field, values: PackedFloat32Array, extent: Vector2, color: Color) -> void:
	var base := inverse_lerp(extent.x, extent.y, clampf(0.0, extent.x, extent.y))
	for index in values.size():
		var label := "%s[%d]" % [field.name, index] if field.size > 1 else field.name
		var share := inverse_lerp(extent.x, extent.y, values[index])
		_chart.bar(label, base, share, "%.2f" % values[index], color)


func _widen_range(observation: String, values: PackedFloat32Array) -> Vector2:
	var extent: Vector2 = _ranges.get(observation, Vector2(0, 1))
	var numbers := Array(values)
	var wider := Vector2(minf(extent.x, numbers.min()), maxf(extent.y, numbers.max()))
	_ranges[observation] = wider if wider.is_finite() else extent
	return _ranges[observation]


# It is empty unless the observation is that of a ray sensor with groups.
func _groups_of_rays(observation: String) -> Array:
	for sensor: Variant in agent.get_children() + agent.sensors:
		var has_rays: bool = is_instance_valid(sensor) and sensor.has_method(&"_fan")
		if has_rays and sensor.get_observation_name() == observation:
			return sensor.groups
	return []
