@tool
extends RefCounted
## A brain's agents, and what has happened to them since their last decision.
##
## Those that decide next are moved to the first slots, so that a decision is a run of slots.

const Field := preload("field.gd")
const Floats := preload("../../values/floats.gd")
const Observer := preload("observer.gd")
const Part := preload("part.gd")
const Recall := preload("recall.gd")
const Roster := preload("roster.gd")
const Sensors := preload("sensors.gd")
const Spaces := preload("spaces.gd")
const Step := preload("step.gd")
const RECENT_EPISODES := 100

## It is null until the brain can decide.
var spaces: Spaces
var roster := Roster.new()
var observer := Observer.new()
var recall := Recall.new()
## The agents that the player controls.
var demonstrators: Array[Node] = []
## Whether any agent has had a mask or sensors. Until then, none is asked for them.
var has_masks := false
var has_sensors := false
## Whether an agent has gained a sensor since it joined. The brain clears it.
var has_new_sensors := false

# While agents act: the actions before, the parts that are still to come, and what answers one.
var _earlier_actions := PackedFloat32Array()
var _awaited: Array[Part] = []
var _answered: Callable
var _events := Step.new()
# While agents observe: those that had left before.
var _departures: Step
var _recent_rewards := PackedFloat64Array()
# A number for the episode that each demonstrator is in, and how many have been given out.
var _episodes: Dictionary[int, int] = {}
var _episode_count := 0


func size() -> int:
	return roster.size() + demonstrators.size()


## The declarations of its agents' sensors, or null if it has no agents.
func sensors() -> Variant:
	var present := roster.agents.slice(0, 4 * Sensors.ASKED) + demonstrators
	return Sensors.usual_declarations(present.filter(is_instance_valid))


## Has an agent take part, for the first time or after it was suspended.
func add(agent: Node) -> void:
	if agent.is_demonstrator:
		demonstrators.append(agent)
	else:
		roster.add(agent)


## Leaves an agent out of decisions. Its episode goes on, and it can still be rewarded.
func suspend(agent: Node) -> void:
	demonstrators.erase(agent)
	recall.pin(agent.get_instance_id())
	roster.suspend(agent)


func remove(agent: Node) -> void:
	var id := agent.get_instance_id()
	demonstrators.erase(agent)
	roster.suspend(agent)
	recall.forget(id)
	_episodes.erase(id)
	var reward := roster.take_reward(agent)
	if spaces:
		_events.removed.append(id)
		_events.removed_rewards.append(reward)


## It returns what the agent has earned since its last decision.
func end_episode(agent: Node, timed_out: bool) -> float:
	var id := agent.get_instance_id()
	var reward := roster.take_reward(agent)
	var memory := recall.take_memory(id)
	_episodes.erase(id)
	# A second episode since the last decision holds no decision.
	if not spaces or agent.is_demonstrator or id in _events.terminated or id in _events.truncated:
		return reward
	if timed_out:
		var seen := _or_nan(observer.observation(agent), spaces.observations.width)
		_events.truncated.append(id)
		_events.truncated_rewards.append(reward)
		_events.final_observations.append_array(seen)
		_events.final_memory.append_array(memory)
	else:
		_events.terminated.append(id)
		_events.terminated_rewards.append(reward)
	return reward


func count_episode(total_reward: float) -> void:
	_recent_rewards.append(total_reward)
	if _recent_rewards.size() > RECENT_EPISODES:
		_recent_rewards.remove_at(0)


func mean_reward() -> float:
	var sum := 0.0
	for total in _recent_rewards:
		sum += total
	return sum / maxi(_recent_rewards.size(), 1)


## Begins a decision for these agents, or with none for all. It returns how many are to
## [method observe] as learners, and how many after those as their opponents.
func begin_step(chosen: Array, is_imitating: bool, has_opponents: bool) -> Vector2i:
	for agent: Variant in demonstrators.duplicate() if is_imitating else []:
		if is_instance_valid(agent) and (chosen.is_empty() or agent in chosen):
			_record(agent)
	roster.close_gaps()
	# An agent that leaves while others observe is still in this step, so it is removed in the next.
	_departures = Step.new()
	_swap_departures(_events, _departures)
	var sides := Vector2i(roster.size(), 0)
	if chosen or has_opponents:
		var deciding: Array = (chosen if chosen else roster.agents).filter(is_instance_valid)
		sides.x = roster.line_up(
			deciding.filter(_is_on_first_team) if has_opponents else deciding, 0
		)
		sides.y = roster.line_up(deciding, sides.x) - sides.x if has_opponents else 0
	return sides


## Asks some of the agents what they see and may do.
func observe(first: int, count: int) -> Part:
	var part := Part.new()
	var width := spaces.observations.width
	var is_plain: bool = not (has_sensors or spaces.sensors)
	var agents := roster.agents
	var rows := PackedFloat32Array() if is_plain else observer.rows(agents, first, count, part)
	for slot in range(first, first + (count if is_plain else 0)):
		var agent := agents[slot]
		var row: PackedFloat32Array
		if agent:
			var seen: Variant = agent._observe()
			if seen is PackedFloat32Array and (seen as PackedFloat32Array).size() == width:
				rows.append_array(seen)
				continue
			row = observer.completed(agents[slot], seen) if agents[slot] else PackedFloat32Array()
		if row.is_empty():
			part.left_out[slot - first] = false
		rows.append_array(row if row else Floats.filled(width))
	part.agents = roster.ids.slice(first, first + count)
	part.question.count = count
	part.question.observations = rows
	part.question.memory = recall.memory_of(part.agents)
	if has_masks and spaces.actions.choices:
		_add_masks(part, first)
	return part


## What has happened since the last decision, once [param count] agents have observed.
func end_step(count: int) -> Step:
	var taken := _events
	_swap_departures(taken, _departures)
	_events = _departures
	taken.agents = roster.ids.slice(0, count)
	taken.rewards = roster.rewards.slice(0, count)
	roster.rewards = Floats.filled(count) + roster.rewards.slice(count)
	return taken


## Hands out the parts' actions. [param answered] is given each part, and may wait for its answer.
func act(parts: Array[Part], answered: Callable) -> void:
	recall.begin(parts, roster.size())
	_earlier_actions = roster.actions
	roster.actions = PackedFloat32Array()
	_awaited = parts.duplicate()
	_answered = answered
	if parts.is_empty():
		roster.actions = _earlier_actions
	var width := spaces.actions.width
	var first := 0
	for part in parts:
		if not _awaited.is_empty() and _awaited[0] == part:
			_receive_part()
		observer.report(part.faults)
		var actions := part.answer.actions
		var agents := roster.agents
		var has_idlers := true in part.left_out.values()
		var start := 0
		for slot in range(first, first + (part.agents.size() if actions else 0)):
			var agent := agents[slot]
			if agent and not (has_idlers and part.left_out.get(slot - first)):
				agent._act(actions.slice(start, start + width))
			start += width
		first += part.agents.size()
	_answered = Callable()


## An agent's latest action, or zeros if it has had none.
func actions_of(agent: Node, field: Field) -> PackedFloat32Array:
	var slot: int = agent._slot
	if slot < 0:
		return _recalled(agent, field)
	if not (spaces and spaces.actions.by_name.get(field.name) == field):
		return Floats.filled(field.size)
	var start := slot * spaces.actions.width + field.start
	# One agent may ask for another's action as it acts.
	while _awaited and start + field.size > roster.actions.size():
		_receive_part()
	if start + field.size > roster.actions.size() or agent.get_instance_id() in recall.pinned:
		return _recalled(agent, field)
	return roster.actions.slice(start, start + field.size)


## The part in which an agent last decided. It is null if there is none, or if that lacks the field.
func latest_part(agent: Node, field: Field) -> Part:
	while _awaited:
		_receive_part()
	var is_known := (
		spaces and (field in spaces.actions.fields or field in spaces.observations.fields)
	)
	return recall.latest_part(agent.get_instance_id()) if is_known else null


## Forgets what happened, for a model that starts afresh.
func restart(new_spaces: Spaces, memory_width: int) -> void:
	spaces = new_spaces
	observer.spaces = spaces
	recall = Recall.new(memory_width)
	roster.actions = PackedFloat32Array()
	roster.action_width = spaces.actions.width
	_events = Step.new()
	roster.close_gaps()


# An agent whose mask cannot be used gets no action, since any might be against the rules.
func _add_masks(part: Part, first: int) -> void:
	var free := Floats.filled(spaces.actions.choices)
	for row in part.agents.size():
		var agent := roster.agents[first + row]
		var marks := observer.forbidden(agent) if agent else free
		if marks.is_empty():
			part.left_out[row] = true
		part.question.forbidden.append_array(marks if marks else free)


# The agents of a part that failed keep the actions that they had, as do those that did not decide.
func _receive_part() -> void:
	var part: Part = _answered.call(_awaited.pop_front())
	var actions := roster.actions
	var end := actions.size() + part.agents.size() * spaces.actions.width
	if part.answer.actions:
		actions.append_array(part.answer.actions)
		recall.remember(part)
	else:
		_earlier_actions.resize(maxi(end, _earlier_actions.size()))
		actions.append_array(_earlier_actions.slice(actions.size(), end))
	if _awaited.is_empty():
		actions.append_array(_earlier_actions.slice(end))


# An agent that has been suspended has lost its row in the roster.
func _recalled(agent: Node, field: Field) -> PackedFloat32Array:
	var part := latest_part(agent, field)
	if not (part and part.answer.actions):
		return Floats.filled(field.size)
	return part.own(agent.get_instance_id(), part.answer.actions, field.start, field.size)


func _record(agent: Node) -> void:
	var shown: Variant = agent._demonstrate()
	var id := agent.get_instance_id()
	var seen := observer.observation(agent) if shown != null else PackedFloat32Array()
	var done := observer.action(agent, shown) if shown != null else PackedFloat32Array()
	if seen and done:
		_episode_count += 1
		_events.shown.append(id)
		_events.shown_episodes.append(_episodes.get_or_add(id, _episode_count))
		_events.shown_observations.append_array(seen)
		_events.shown_actions.append_array(done)


static func _is_on_first_team(agent: Node) -> bool:
	return agent.team == 0


# NaN keeps a row out of training.
static func _or_nan(row: PackedFloat32Array, width: int) -> PackedFloat32Array:
	return row if row else Floats.filled(width, NAN)


static func _swap_departures(one: Step, other: Step) -> void:
	for field: StringName in [&"removed", &"removed_rewards"]:
		var values: Variant = one.get(field)
		one.set(field, other.get(field))
		other.set(field, values)
