@tool
extends RefCounted
## A brain's agents, and what has happened to them since their last decision.
##
## Agents may join and leave at any time, even inside their own callbacks.

## An agent gave something that cannot be used. It comes once for each agent and kind.
signal faulted(message: String)

const Floats := preload("../../values/floats.gd")
const Part := preload("part.gd")
const Spaces := preload("spaces.gd")
const Step := preload("step.gd")
const RECENT_EPISODES := 100
const LEFT_OUT := ". Such steps are kept out of training."

## It is null until the brain can decide.
var spaces: Spaces
## By the agent's slot. Adding to it directly spares a pass over the agents.
var rewards := PackedFloat32Array()
## The agents that the player controls.
var demonstrators: Array[Node] = []

# An agent that has left is null here until the next step.
var _agents: Array[Node] = []
var _ids := PackedInt64Array()
var _gaps := PackedInt32Array()
# The latest actions, by slot. Agents that have joined since lie beyond its end.
var _actions := PackedFloat32Array()
# While agents act: the actions before, the parts that are still to come, and what answers one.
var _earlier_actions := PackedFloat32Array()
var _awaited: Array[Part] = []
var _answered: Callable
# What each disabled agent has earned since its last decision.
var _held_rewards: Dictionary[int, float] = {}
var _events := Step.new()
# While agents observe: those that had left before.
var _departures: Step
var _recent_rewards := PackedFloat64Array()


func size() -> int:
	return _agents.size() - _gaps.size() + demonstrators.size()


## Has an agent take part, for the first time or after it was suspended.
func add(agent: Node) -> void:
	if agent.is_demonstrator:
		demonstrators.append(agent)
		return
	rewards.append(_take_reward(agent))
	agent._slot = _agents.size()
	_agents.append(agent)
	_ids.append(agent.get_instance_id())


## Leaves an agent out of decisions. Its episode goes on, and it can still be rewarded.
func suspend(agent: Node) -> void:
	demonstrators.erase(agent)
	if agent._slot >= 0:
		reward_suspended(agent, _take_reward(agent))
		_agents[agent._slot] = null
		_gaps.append(agent._slot)
	agent._slot = -1


func reward_suspended(agent: Node, amount: float) -> void:
	var id := agent.get_instance_id()
	_held_rewards[id] = _held_rewards.get(id, 0.0) + amount


func remove(agent: Node) -> void:
	suspend(agent)
	var reward := _take_reward(agent)
	if spaces:
		_events.removed.append(agent.get_instance_id())
		_events.removed_rewards.append(reward)


func end_episode(agent: Node, timed_out: bool) -> void:
	var id := agent.get_instance_id()
	var reward := _take_reward(agent)
	# A second episode since the last decision holds no decision.
	if not spaces or id in _events.terminated or id in _events.truncated:
		return
	if timed_out:
		var seen := _row(agent, agent._observe(), "observation")
		_events.truncated.append(id)
		_events.truncated_rewards.append(reward)
		_events.final_observations.append_array(seen)
	else:
		_events.terminated.append(id)
		_events.terminated_rewards.append(reward)


func count_episode(total_reward: float) -> void:
	_recent_rewards.append(total_reward)
	if _recent_rewards.size() > RECENT_EPISODES:
		_recent_rewards.remove_at(0)


func mean_reward() -> float:
	var sum := 0.0
	for total in _recent_rewards:
		sum += total
	return sum / maxi(_recent_rewards.size(), 1)


## Begins a decision, and returns how many agents are to [method observe].
func begin_step(is_imitating: bool) -> int:
	if is_imitating:
		for agent: Variant in demonstrators.duplicate():
			if is_instance_valid(agent):
				_record(agent)
	_close_gaps()
	# An agent that leaves while others observe is still in this step, so it is removed in the next.
	_departures = Step.new()
	_swap_departures(_events, _departures)
	return _agents.size()


## How many agents would observe now.
func deciding() -> int:
	return _agents.size() - _gaps.size()


## Asks some of the agents what they see.
func observe(first: int, count: int) -> Part:
	var width := spaces.observations.width
	var rows := PackedFloat32Array()
	for slot in range(first, first + count):
		var agent := _agents[slot]
		var seen: Variant = agent._observe() if agent else Floats.filled(width)
		if seen is PackedFloat32Array:
			var row: PackedFloat32Array = seen
			if row.size() == width:
				rows.append_array(row)
				continue
		rows.append_array(_row(_agents[slot], seen, "observation"))
	var part := Part.new()
	part.agents = _ids.slice(first, first + count)
	part.observations = rows
	return part


## What has happened since the last decision, once [param count] agents have observed.
func end_step(count: int) -> Step:
	var taken := _events
	_swap_departures(taken, _departures)
	_events = _departures
	taken.agents = _ids.slice(0, count)
	taken.rewards = rewards.slice(0, count)
	rewards = Floats.filled(count) + rewards.slice(count)
	return taken


## Hands out the parts' actions. [param answered] is given each part, and may wait for its answer.
func act(parts: Array[Part], answered: Callable) -> void:
	_earlier_actions = _actions
	_actions = PackedFloat32Array()
	_awaited = parts.duplicate()
	_answered = answered
	var width := spaces.actions.width
	var first := 0
	for part in parts:
		if not _awaited.is_empty() and _awaited[0] == part:
			_receive_part()
		report(part.faults)
		var actions := part.actions
		var start := 0
		for slot in range(first, first + (part.agents.size() if actions else 0)):
			var agent := _agents[slot]
			if agent:
				agent._act(actions.slice(start, start + width))
			start += width
		first += part.agents.size()
	_answered = Callable()


## Each fault is an agent's id and a sentence.
func report(faults: Array[Array]) -> void:
	for fault in faults:
		_report(instance_from_id(fault[0]), fault[1] + LEFT_OUT)


## Some of a slot's latest actions, or zeros if it has had none.
func actions_of(slot: int, first: int, count: int) -> PackedFloat32Array:
	var start := slot * spaces.actions.width + first if spaces else -1
	# One agent may ask for another's action as it acts.
	while _awaited and start + count > _actions.size():
		_receive_part()
	if slot < 0 or start < 0 or start + count > _actions.size():
		return Floats.filled(count)
	return _actions.slice(start, start + count)


## Forgets what happened, for a model that starts afresh.
func restart(new_spaces: Spaces) -> void:
	spaces = new_spaces
	_actions = PackedFloat32Array()
	_events = Step.new()
	_close_gaps()


# The agents of a part that failed keep the actions that they had.
func _receive_part() -> void:
	var part: Part = _answered.call(_awaited.pop_front())
	var end := _actions.size() + part.agents.size() * spaces.actions.width
	if part.actions:
		_actions.append_array(part.actions)
	else:
		_earlier_actions.resize(maxi(end, _earlier_actions.size()))
		_actions.append_array(_earlier_actions.slice(_actions.size(), end))


# What an agent has earned since its last decision, which is then zero again.
func _take_reward(agent: Node) -> float:
	var id := agent.get_instance_id()
	var reward: float = _held_rewards.get(id, 0.0)
	_held_rewards.erase(id)
	if agent._slot >= 0:
		reward += rewards[agent._slot]
		rewards[agent._slot] = 0.0
	return reward


static func _swap_departures(one: Step, other: Step) -> void:
	for field: StringName in [&"removed", &"removed_rewards"]:
		var values: Variant = one.get(field)
		one.set(field, other.get(field))
		other.set(field, values)


func _record(agent: Node) -> void:
	var shown: Variant = agent._demonstrate()
	if shown != null:
		var seen := _row(agent, agent._observe(), "observation")
		_events.shown.append(agent.get_instance_id())
		_events.shown_observations.append_array(seen)
		_events.shown_actions.append_array(_row(agent, shown, "action"))


func _close_gaps() -> void:
	_gaps.sort()
	_gaps.reverse()
	var width := spaces.actions.width
	for slot in _gaps:
		_actions.resize(_agents.size() * width)
		var last := _agents.size() - 1
		if slot < last:
			_agents[slot] = _agents[last]
			_agents[slot]._slot = slot
			_ids[slot] = _ids[last]
			rewards[slot] = rewards[last]
			for column in width:
				_actions[slot * width + column] = _actions[last * width + column]
		_actions.resize(last * width)
		_agents.resize(last)
		_ids.resize(last)
		rewards.resize(last)
	_gaps.clear()


# What cannot be used becomes NaN, which deciding keeps out of training.
func _row(agent: Node, value: Variant, noun: String) -> PackedFloat32Array:
	var space := spaces.actions if noun == "action" else spaces.observations
	var row := space.row(value)
	if row.failed:
		_report(agent, "its %s %s%s" % [noun, row.error, LEFT_OUT])
		return Floats.filled(space.width, NAN)
	return row.value


func _report(agent: Node, sentence: String) -> void:
	var kind := sentence.get_slice(" ", 1)
	if agent and kind not in agent._reported:
		agent._reported.append(kind)
		var where := str(agent.get_path() if agent.is_inside_tree() else agent.name as Variant)
		faulted.emit("Agent %s: %s" % [where, sentence])
