@tool
extends RefCounted
## The agents that a brain decides for. Each has a slot, with its reward and its latest actions.
##
## Agents may join and leave at any time, even inside their own callbacks.

## An agent that has left is null here until [method close_gaps].
var agents: Array[Node] = []
var ids := PackedInt64Array()
## What each has earned since its last decision. Adding to it directly spares a pass over them.
var rewards := PackedFloat32Array()
## Flat rows. Agents that have joined since the last decision lie beyond its end.
var actions := PackedFloat32Array()
var action_width := 0

var _gaps := PackedInt32Array()
# What each suspended agent has earned since its last decision.
var _held_rewards: Dictionary[int, float] = {}


func size() -> int:
	return agents.size() - _gaps.size()


## Gives an agent a slot, for the first time or after it was suspended.
func add(agent: Node) -> void:
	rewards.append(take_reward(agent))
	agent._slot = agents.size()
	agents.append(agent)
	ids.append(agent.get_instance_id())


## Takes an agent's slot away. It can still be rewarded.
func suspend(agent: Node) -> void:
	if agent._slot >= 0:
		reward_suspended(agent, take_reward(agent))
		agents[agent._slot] = null
		_gaps.append(agent._slot)
	agent._slot = -1


func reward_suspended(agent: Node, amount: float) -> void:
	var id := agent.get_instance_id()
	_held_rewards[id] = _held_rewards.get(id, 0.0) + amount


## What an agent has earned since its last decision, which is then zero again.
func take_reward(agent: Node) -> float:
	var id := agent.get_instance_id()
	var reward: float = _held_rewards.get(id, 0.0)
	_held_rewards.erase(id)
	if agent._slot >= 0:
		reward += rewards[agent._slot]
		rewards[agent._slot] = 0.0
	return reward


## Replaces the actions of the slots from [param first] on with these rows.
func put_actions(first: int, rows: PackedFloat32Array) -> void:
	var later := actions.slice(first * action_width + rows.size())
	actions.resize(first * action_width)
	actions.append_array(rows)
	actions.append_array(later)


func close_gaps() -> void:
	_gaps.sort()
	_gaps.reverse()
	for slot in _gaps:
		var last := agents.size() - 1
		_swap(slot, last)
		actions.resize(last * action_width)
		agents.resize(last)
		ids.resize(last)
		rewards.resize(last)
	_gaps.clear()


## Moves those of these agents that have slots to the slots from [param first] on, in order. It
## returns the slot after theirs.
func line_up(chosen: Array, first: int) -> int:
	for agent: Node in chosen:
		if agent._slot >= first:
			_swap(first, agent._slot)
			first += 1
	return first


func _swap(one: int, other: int) -> void:
	if one == other:
		return
	actions.resize(agents.size() * action_width)
	var agent := agents[one]
	var id := ids[one]
	var reward := rewards[one]
	_place(agents[other], ids[other], rewards[other], one)
	_place(agent, id, reward, other)
	for column in action_width:
		var action := actions[one * action_width + column]
		actions[one * action_width + column] = actions[other * action_width + column]
		actions[other * action_width + column] = action


func _place(agent: Node, id: int, reward: float, slot: int) -> void:
	agents[slot] = agent
	ids[slot] = id
	rewards[slot] = reward
	if agent:
		agent._slot = slot
