@tool
extends "../open_model.gd"
## A brain's policy, or a network that another tool trained as one. Any thread may use it.

const ActionBounds := preload("action_bounds.gd")
const Experience := preload("experience.gd")
const Files := preload("../../files/files.gd")
const Floats := preload("../../values/floats.gd")
const ForeignPolicy := preload("foreign_policy.gd")
const Part := preload("part.gd")
const Question := preload("question.gd")
const Recipe := preload("recipe.gd")
const Screen := preload("screen.gd")
const Spaces := preload("spaces.gd")
const Step := preload("step.gd")

var spaces: Spaces

var _random := RandomNumberGenerator.new()
# The first check sets one of these.
var _foreign: ForeignPolicy
var _bounds: ActionBounds
var _is_checked := false


func _init(where: Placement, settings: Variant, model: Model) -> void:
	super(where, Recipe, settings, model)
	spaces = Recipe.spaces(settings, model)
	_random.seed = settings.seed


func check(settings: Dictionary) -> Result:
	_opening.lock()
	var result := Result.of() if _is_checked else super(settings)
	if not (result.failed or _is_checked):
		_foreign = null if latest().is_policy() else ForeignPolicy.new(placement, latest(), spaces)
		result = _foreign.check(settings) if _foreign else _check_policy()
	_is_checked = not result.failed
	_opening.unlock()
	return result


## [code]settings.agents[/code] says how many there will be.
func prepare(settings: Dictionary) -> Result:
	var result := check(settings)
	var count: int = maxi(settings.get("agents", 1), 1)
	var rows := Floats.filled(count * spaces.observations.width)
	if not result.failed:
		result = _act(rows, count, settings, settings.mode == "reinforce", 0.0)
	return result if result.failed else Result.of(true)


## A number that decides which actions are tried. Only the main thread may draw one.
func next_key() -> float:
	return _random.randf()


## Fills a part's actions in. It [param explores] only if there is a way to learn from that.
func answer(part: Part, settings: Dictionary, explores: bool) -> Result:
	var result := check(settings)
	if result.failed:
		return result
	var count := part.agents.size()
	result = _act(_seen(part.observations), count, settings, explores, part.key)
	if result.code == Predictor.BAD_ROWS:
		part.left_out = Screen.clean(part.faults, part.agents, part.observations, "observation")
		result = _act(_seen(part.observations), count, settings, explores, part.key)
	if result.failed:
		return result
	var actions: PackedFloat32Array = result.value.actions
	var width := spaces.actions.width
	for row: int in part.left_out:
		for index in width:
			actions[row * width + index] = _bounds.idle[index] if _bounds else 0.0
	part.actions = Screen.reordered(actions, Screen.inverse(spaces.action_columns))
	part.records = result.value.get("records", part.records)
	return Result.of()


## Adds a step and its answered parts to [param experience]. With none, it only finds the faults.
func keep(step: Step, parts: Array[Part], experience: Experience) -> void:
	if not (experience and _bounds):
		experience = Experience.new(1, 1, 1)
	_note_outcomes(step, experience)
	_note_rewards(step, step.agents, step.rewards, experience)
	for part in parts:
		if part.records:
			experience.add(part.agents, part.records, part.left_out)
		else:
			experience.end(part.agents, Experience.LEFT)


# Gives the actions in the model's order and, if it explores, the records.
func _act(
	rows: PackedFloat32Array, count: int, settings: Dictionary, explores: bool, key: float
) -> Result:
	if _foreign:
		var question := Question.new()
		question.count = count
		question.observations = rows
		var given := _foreign.answer(question, settings)
		return given if given.failed else Result.of({"actions": given.value.actions})
	var file := latest()
	var request := request_for(file, settings)
	var found := placement.predictor(request, count, true) if explores and _bounds else null
	# If it cannot explore, then it cannot learn either, and that is reported.
	var can_explore := found != null and not found.failed
	found = found if can_explore else placement.predictor(request, count)
	if found.failed:
		return found
	var query := Query.new()
	query.tensors = file.tensors
	query.inputs = {"x": rows}
	query.rows = count
	query.programs = ["act"]
	query.settings = {
		"key": PackedFloat32Array([key]), "explore": PackedFloat32Array([can_explore])
	}
	query.outputs = {"actions": 0}
	if can_explore:
		query.outputs.records = 0
	var outputs: Result = found.value.predict(query)
	# Only plain GDScript, which has no records, runs the graph that the file gives.
	if (
		not (outputs.failed or "records" in found.value.ports)
		and not _are_sound(outputs.value.actions, count)
	):
		return Files.damaged("The model", "an action is outside its bounds")
	return outputs


func _are_sound(actions: PackedFloat32Array, count: int) -> bool:
	return actions.size() == count * _bounds.low.size() and _bounds.confine(actions) < 0


func _note_rewards(
	step: Step, agents: PackedInt64Array, rewards: PackedFloat32Array, experience: Experience
) -> void:
	experience.reward(agents, rewards, Screen.clean(step.faults, agents, rewards, "reward"))


func _note_outcomes(step: Step, experience: Experience) -> void:
	_note_rewards(step, step.removed, step.removed_rewards, experience)
	_note_rewards(step, step.terminated, step.terminated_rewards, experience)
	experience.end(step.terminated, Experience.TERMINATED)
	if step.truncated:
		_note_rewards(step, step.truncated, step.truncated_rewards, experience)
		var seen := step.final_observations
		var left_out := Screen.clean(step.faults, step.truncated, seen, "observation")
		experience.add_last(step.truncated, _seen(seen), left_out)
	experience.end(step.removed, Experience.LEFT)
	if step.shown and _bounds:
		_note_demonstrations(step, experience)


func _note_demonstrations(step: Step, experience: Experience) -> void:
	var left_out := Screen.clean(step.faults, step.shown, step.shown_observations, "observation")
	left_out.merge(Screen.clean(step.faults, step.shown, step.shown_actions, "action"))
	var seen := _seen(step.shown_observations)
	var done := Screen.reordered(step.shown_actions, spaces.action_columns)
	var widths := Vector2i(spaces.observations.width, spaces.actions.width)
	for row in step.shown.size():
		var action := done.slice(row * widths.y, (row + 1) * widths.y)
		var wrong := -1 if row in left_out else _bounds.confine(action)
		if wrong >= 0:
			var sentence := "its action has %s at index %d, and a whole number from %d to %d is expected"
			var numbers := [
				Floats.spelt(action[wrong]), wrong, _bounds.low[wrong], _bounds.high[wrong]
			]
			step.faults.append([step.shown[row], sentence % numbers])
		elif row not in left_out:
			experience.demonstrate(seen.slice(row * widths.x, (row + 1) * widths.x) + action)


func _seen(rows: PackedFloat32Array) -> PackedFloat32Array:
	return Screen.reordered(rows, spaces.observation_columns)


func _check_policy() -> Result:
	var architecture := latest().architecture
	_bounds = ActionBounds.new(architecture.description.actions)
	var fits := architecture.summary.row_size == spaces.observations.width
	if fits and _bounds.low.size() == spaces.actions.width:
		return Result.of()
	return Files.damaged("The model", "its observations or actions do not fit its graph")
