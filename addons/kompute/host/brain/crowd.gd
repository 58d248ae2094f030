@tool
extends RefCounted
## A brain's agents, and what has happened to them since their last decision.
##
## Agents may join and leave at any time, even inside their own callbacks.

## An agent gave something that cannot be used. It comes once for each agent and kind.
signal faulted(message: String)

const Floats := preload("../../values/floats.gd")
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
var _events := Step.new()
var _recent_rewards := PackedFloat64Array()


func size() -> int:
	return _agents.size() - _gaps.size() + demonstrators.size()


func add(agent: Node) -> void:
	if agent.is_demonstrator:
		demonstrators.append(agent)
		return
	agent._slot = _agents.size()
	_agents.append(agent)
	_ids.append(agent.get_instance_id())
	rewards.append(0.0)


func remove(agent: Node) -> void:
	demonstrators.erase(agent)
	if agent._slot >= 0:
		_agents[agent._slot] = null
		_gaps.append(agent._slot)
	agent._slot = -1
	if spaces:
		_events.removed.append(agent.get_instance_id())


func end_episode(agent: Node, timed_out: bool) -> void:
	var id := agent.get_instance_id()
	var reward := rewards[agent._slot]
	rewards[agent._slot] = 0.0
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


## Asks every agent what it sees.
func step(is_imitating: bool) -> Step:
	if is_imitating:
		for agent: Variant in demonstrators.duplicate():
			if is_instance_valid(agent):
				_record(agent)
	_close_gaps()
	# An agent that leaves while others observe is still in this step, so it is removed in the next.
	var removed := _events.removed
	_events.removed = PackedInt64Array()
	var count := _agents.size()
	var width := spaces.observations.width
	var rows := PackedFloat32Array()
	for slot in count:
		var agent := _agents[slot]
		var seen: Variant = agent._observe() if agent else Floats.filled(width)
		if seen is PackedFloat32Array:
			var row: PackedFloat32Array = seen
			if row.size() == width:
				rows.append_array(row)
				continue
		rows.append_array(_row(_agents[slot], seen, "observation"))
	var taken := _events
	_events = Step.new()
	_events.removed = taken.removed
	taken.removed = removed
	taken.observations = rows
	taken.agents = _ids.slice(0, count)
	taken.rewards = rewards.slice(0, count)
	rewards.fill(0.0)
	return taken


## Hands out the actions of a step that has been decided.
func act(decided: Step) -> void:
	for fault in decided.faults:
		_report(instance_from_id(fault[0]), fault[1] + LEFT_OUT)
	var actions := decided.actions
	_actions = actions
	var width := spaces.actions.width
	var start := 0
	@warning_ignore("integer_division")
	for slot in actions.size() / width:
		var agent := _agents[slot]
		if agent:
			agent._act(actions.slice(start, start + width))
		start += width


## Some of a slot's latest actions, or zeros if it has had none.
func actions_of(slot: int, first: int, count: int) -> PackedFloat32Array:
	var start := slot * spaces.actions.width + first if spaces else -1
	if slot < 0 or start < 0 or start + count > _actions.size():
		return Floats.filled(count)
	return _actions.slice(start, start + count)


## Forgets what happened, for a model that starts afresh.
func restart(new_spaces: Spaces) -> void:
	spaces = new_spaces
	_actions = PackedFloat32Array()
	_events = Step.new()
	_close_gaps()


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
	var row := Spaces.row(space, value)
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
