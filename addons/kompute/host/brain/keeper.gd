@tool
extends RefCounted
## Puts one decision, and what happened before it, into a brain's experience. It may use any thread.

const BrainModel := preload("model.gd")
const Experience := preload("experience.gd")
const Floats := preload("../../values/floats.gd")
const Part := preload("part.gd")
const Screen := preload("screen.gd")
const Step := preload("step.gd")

var _model: BrainModel
var _settings: Dictionary
var _step: Step
var _experience: Experience


## With no [param experience], it only finds the step's faults.
func _init(model: BrainModel, settings: Dictionary, step: Step, experience: Experience) -> void:
	_model = model
	_settings = settings
	_step = step
	_experience = experience if model.policy else null


func keep(parts: Array[Part]) -> void:
	if not _experience:
		_find_faults()
		return
	_fit_experience()
	_note_rewards(_step.removed, _step.removed_rewards)
	_note_rewards(_step.terminated, _step.terminated_rewards)
	_experience.end(_step.terminated, Experience.TERMINATED)
	if _step.truncated:
		_note_truncations()
	_experience.end(_step.removed, Experience.LEFT)
	if _step.shown:
		_note_demonstrations()
	_note_rewards(_step.agents, _step.rewards)
	for part in parts:
		if part.answer.records:
			_experience.add(part.agents, part.answer.records, part.left_out)
		else:
			_experience.end(part.agents, Experience.LEFT)


func _find_faults() -> void:
	Screen.clean(_step.faults, _step.removed, _step.removed_rewards, "reward")
	Screen.clean(_step.faults, _step.terminated, _step.terminated_rewards, "reward")
	Screen.clean(_step.faults, _step.truncated, _step.truncated_rewards, "reward")
	Screen.clean(_step.faults, _step.agents, _step.rewards, "reward")
	_screen(_step.truncated, _step.final_observations)


# The width of a record with images is known only once the policy has been asked something.
func _fit_experience() -> void:
	var width := _model.policy.image_record_width
	if not _experience.is_fitted and (width or not _model.spaces.observations.has_images):
		_experience.fit(width, _model.memory_width > 0)
		_experience.is_fitted = true


func _note_rewards(agents: PackedInt64Array, rewards: PackedFloat32Array) -> void:
	_experience.reward(agents, rewards, Screen.clean(_step.faults, agents, rewards, "reward"))


# An episode that timed out ends in a record that holds only an observation and a memory, from
# which PPO estimates the rewards that would have followed.
@warning_ignore("integer_division")
func _note_truncations() -> void:
	var agents := _step.truncated
	_note_rewards(agents, _step.truncated_rewards)
	var left_out := _screen(agents, _step.final_observations)
	var stored := _stored(
		_step.final_observations, agents.size() if _experience.follows(agents) else 0
	)
	if stored:
		var width := stored.size() / agents.size()
		var parts := [[stored.to_byte_array(), width, 0]]
		if _step.final_memory:
			parts.append([_step.final_memory.to_byte_array(), _model.memory_width, width])
		var records := Floats.joined(parts, _experience.record_width).to_float32_array()
		_experience.add(agents, records, left_out, true)
	else:
		_experience.end(agents, Experience.LEFT)


@warning_ignore("integer_division")
func _note_demonstrations() -> void:
	var shown := _step.shown
	var left_out := _screen(shown, _step.shown_observations)
	left_out.merge(Screen.clean(_step.faults, shown, _step.shown_actions, "action"))
	var seen := _stored(_step.shown_observations, shown.size())
	var done := _model.spaces.action_order.to_model(_step.shown_actions)
	var widths := Vector2i(seen.size(), done.size()) / shown.size()
	var bounds := _model.policy.bounds
	_fit_experience()
	for row in shown.size() if seen else 0:
		var action := done.slice(row * widths.y, (row + 1) * widths.y)
		var wrong := -1 if row in left_out else bounds.confine(action)
		if wrong >= 0:
			var extent := Vector2i(int(bounds.low[wrong]), int(bounds.high[wrong]))
			_step.faults.append(
				[shown[row], Screen.no_choice("action", action[wrong], wrong, extent)]
			)
		elif row not in left_out:
			var example := seen.slice(row * widths.x, (row + 1) * widths.x) + action
			_experience.examples.add(_step.shown_episodes[row], example)


func _screen(agents: PackedInt64Array, rows: PackedFloat32Array) -> Dictionary:
	var left_out := Screen.clean(_step.faults, agents, rows, "observation")
	return left_out.merged(Screen.choices(_step.faults, agents, rows, _model.spaces.observations))


# It is empty if that fails.
func _stored(rows: PackedFloat32Array, count: int) -> PackedFloat32Array:
	var found := _model.policy.stored(_model.latest(), rows, count, _settings) if count else null
	_step.problem = found.error if found and found.failed else _step.problem
	return found.value if found and not found.failed else PackedFloat32Array()
