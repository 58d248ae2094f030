@tool
extends RefCounted
## What a brain holds for each agent between its decisions: its memory, and its latest answer.

const Floats := preload("../../values/floats.gd")
const Part := preload("part.gd")

## As keys, the agents that have been suspended since they last decided.
var pinned: Dictionary[int, bool] = {}

var _memory_width: int
# An agent is here from when it observes until its episode ends.
var _memory: Dictionary[int, PackedFloat32Array] = {}
# The parts of the latest decision for all agents, which are searched only when one is asked about.
var _whole: Array[Part] = []
# For an agent that has decided apart from the others since, or was suspended: its latest part.
var _apart: Dictionary[int, Part] = {}


func _init(memory_width := 0) -> void:
	_memory_width = memory_width


## Flat rows for agents that are about to decide.
func memory_of(agents: PackedInt64Array) -> PackedFloat32Array:
	var rows := PackedFloat32Array()
	var blank := Floats.filled(_memory_width)
	for agent in agents if _memory_width else PackedInt64Array():
		rows.append_array(_memory.get_or_add(agent, blank))
	return rows


## An agent's memory, which is then cleared.
func take_memory(agent: int) -> PackedFloat32Array:
	var memory: PackedFloat32Array = _memory.get(agent, Floats.filled(_memory_width))
	_memory.erase(agent)
	return memory


## Keeps the memory in a part's answer, but not for an agent whose episode has ended meanwhile.
func remember(part: Part) -> void:
	for row in part.agents.size() if _memory_width else 0:
		if part.agents[row] in _memory and row not in part.left_out:
			var start := row * _memory_width
			_memory[part.agents[row]] = part.answer.memory.slice(start, start + _memory_width)


## These parts' agents are about to act, out of [param present] in all.
func begin(parts: Array[Part], present: int) -> void:
	var count := 0
	for part in parts:
		count += part.agents.size()
	if count >= present:
		_whole = parts
	for part in parts if count < present or _apart else []:
		for agent: int in part.agents:
			pinned.erase(agent)
			if count < present:
				_apart[agent] = part
			else:
				_apart.erase(agent)


## Keeps an agent's latest part through the decisions that it will miss.
func pin(agent: int) -> void:
	var part := latest_part(agent)
	if part:
		_apart[agent] = part
		pinned[agent] = true


func forget(agent: int) -> void:
	pinned.erase(agent)
	_memory.erase(agent)
	_apart.erase(agent)


## The part in which an agent last decided, or null.
func latest_part(agent: int) -> Part:
	for part in _whole if agent not in _apart else []:
		if agent in part.agents:
			return part
	return _apart.get(agent)
