@tool
extends RefCounted
## What a brain's agents did, kept for its updates. kpcore/rl/rollout.py is its twin.
##
## Decisions go into a flat rollout, each record linked to its agent's next. Any thread may use it.

# The sizes of the two plans, and where a link says that an episode ended.
var _reinforcing: Dictionary
var _most_examples: int
var _terminated: float

var _mutex := Mutex.new()
var _records := PackedFloat32Array()
var _rewards := PackedFloat32Array()
var _links := PackedFloat32Array()
# The open record of each agent that is being followed.
var _latest: Dictionary[int, int] = {}
var _full := {}
var _examples: Array[PackedFloat32Array] = []
var _shown := 0


func _init(reinforcing: Dictionary, most_examples: int, terminated: float) -> void:
	_reinforcing = reinforcing
	_most_examples = most_examples
	_terminated = terminated


## Links on a record for each agent but those [param left_out]. [param last] ones only lend their
## values, and end a chain.
func add(
	agents: PackedInt64Array, records: PackedFloat32Array, left_out: Dictionary, last := false
) -> void:
	@warning_ignore("integer_division")
	var width := records.size() / agents.size()
	_mutex.lock()
	for row in agents.size():
		var agent := agents[row]
		var is_followed := agent in _latest
		if (
			row not in left_out
			and (is_followed or (not last and _latest.size() < _reinforcing.followed))
		):
			if is_followed:
				_links[_latest[agent]] = _links.size()
			_append(agent, records.slice(row * width, (row + 1) * width), 0.0)
		if last or row in left_out:
			_latest.erase(agent)
	if _links.size() >= _reinforcing.rows:
		_begin_again(width)
	_mutex.unlock()


func reward(agents: PackedInt64Array, amounts: PackedFloat32Array, left_out: Dictionary) -> void:
	_mutex.lock()
	for row in agents.size():
		if row in left_out:
			_latest.erase(agents[row])
		elif agents[row] in _latest:
			_rewards[_latest[agents[row]]] += amounts[row]
	_mutex.unlock()


## Stops following agents. Unless they [param have_ended] for good, their last records stay open,
## so that those before are judged by these ones' values.
func cut(agents: PackedInt64Array, have_ended := false) -> void:
	_mutex.lock()
	for agent in agents:
		if have_ended and agent in _latest:
			_links[_latest[agent]] = _terminated
		_latest.erase(agent)
	_mutex.unlock()


## Keeps an observation and the action that a player took on it.
func demonstrate(example: PackedFloat32Array) -> void:
	_mutex.lock()
	if _examples.size() < _most_examples:
		_examples.append(example)
	else:
		_examples[_shown % _most_examples] = example
	_shown += 1
	_mutex.unlock()


## The latest full rollout, once, by the plan's names. It is empty if there is none.
func take_rollout() -> Dictionary:
	_mutex.lock()
	var full := _full
	_full = {}
	_mutex.unlock()
	return full


## The examples so far, by the plan's names. It is empty if there are none.
func take_examples() -> Dictionary:
	_mutex.lock()
	var examples := _examples.duplicate()
	_mutex.unlock()
	var values := PackedFloat32Array()
	for example: PackedFloat32Array in examples:
		values.append_array(example)
	return {"examples": values, "count": PackedFloat32Array([examples.size()])} if examples else {}


func _append(agent: int, record: PackedFloat32Array, amount: float) -> void:
	_latest[agent] = _links.size()
	_records.append_array(record)
	_rewards.append(amount)
	_links.append(0.0)


func _begin_again(width: int) -> void:
	_full = {"records": _records, "rewards": _rewards, "links": _links}
	_records = PackedFloat32Array()
	_rewards = PackedFloat32Array()
	_links = PackedFloat32Array()
	for agent: int in _latest.keys():
		var row := _latest[agent]
		_append(agent, _full.records.slice(row * width, (row + 1) * width), _full.rewards[row])
	for name: String in _full:
		_full[name].resize(_reinforcing.capacity * (width if name == "records" else 1))
