@tool
extends RefCounted
## What a brain's agents did, kept for its updates. Any thread may use it.
##
## Decisions go into a flat rollout, each record linked to its agent's next, as in
## kpcore/rl/rollout.py.

const Examples := preload("examples.gd")
## The links that end an agent's chain of records. An open record is not trained on: its estimated
## value only completes the returns of those before it. One whose agent has left is trained on, as
## if its episode had gone on.
const OPEN := 0.0
const TERMINATED := -1.0
const LEFT := -2.0
## While others wait for a place, an agent that skips about this many decisions loses its own.
const PATIENCE := 64
## A rollout limits how many agents it follows, so that each gets about this many records or more.
const SHORTEST_STRETCH := 8
const STRETCH_WITH_MEMORY := 64
## Bounds a rollout or the examples if they hold images. kpcore/rl/settings.py has the same limits.
const MOST_IMAGE_FLOATS := 12 << 20
const IMAGE_BATCHES := 11

## The records that fill a rollout, and the most agents that it follows at once.
var rows: int
var followed: int
## It is 0 until a record has been added.
var record_width := 0
var examples := Examples.new()
## Whether [method fit] has been given the sizes of the policy, which never change.
var is_fitted := false

# The rollout, the batch and the examples that were asked for.
var _asked: Vector3i
var _mutex := Mutex.new()
var _records := PackedFloat32Array()
var _rewards := PackedFloat32Array()
var _links := PackedFloat32Array()
# The open record of each agent that is being followed.
var _latest: Dictionary[int, int] = {}
# How many have found no place, and how many records there were, since idle agents last lost theirs.
var _turned_away := 0
var _idle_below := 0
var _full := {}


func _init(rollout: int, batch_size: int, most_examples: int) -> void:
	_asked = Vector3i(rollout, batch_size, most_examples).maxi(1)
	fit(0, false)


## Sizes it for a policy, as the plans are. [param image_record_width] is 0 if that has no images.
@warning_ignore("integer_division")
func fit(image_record_width: int, has_memory: bool) -> void:
	var wanted := _asked
	if image_record_width:
		var most := maxi(MOST_IMAGE_FLOATS / image_record_width, SHORTEST_STRETCH)
		wanted = wanted.min(Vector3i(most, ceili(most / float(IMAGE_BATCHES)), most))
	var batch := mini(wanted.y, wanted.x)
	rows = ceili(wanted.x / float(batch)) * batch
	followed = maxi(1, rows / (STRETCH_WITH_MEMORY if has_memory else SHORTEST_STRETCH))
	examples.capacity = wanted.z


## Whether any of these agents has a record that waits for the next.
func follows(agents: PackedInt64Array) -> bool:
	_mutex.lock()
	var found := Array(agents).any(func(agent: int) -> bool: return agent in _latest)
	_mutex.unlock()
	return found


## Adds a record for each agent but those [param left_out], and links its previous one to it.
## [param last] records end their chains, and stay [constant OPEN].
@warning_ignore("integer_division")
func add(
	agents: PackedInt64Array, records: PackedFloat32Array, left_out: Dictionary, last := false
) -> void:
	var width := records.size() / agents.size()
	_mutex.lock()
	record_width = width
	for row: int in left_out:
		_latest.erase(agents[row])
	if _turned_away >= PATIENCE * followed:
		_release_idle()
	var room := 0 if last else followed - _latest.size()
	var count := _links.size()
	# Records are copied in runs, from this row on.
	var first := 0
	for row in agents.size():
		var agent := agents[row]
		var before: int = _latest.get(agent, -1)
		if before >= 0:
			_links[before] = count
		elif room > 0 and row not in left_out:
			room -= 1
		else:
			if row > first:
				_records.append_array(records.slice(first * width, row * width))
			first = row + 1
			continue
		_latest[agent] = count
		count += 1
	_records.append_array(records.slice(first * width))
	if not last:
		_turned_away += mini(agents.size() - left_out.size() - (count - _links.size()), followed)
	_links.resize(count)
	_rewards.resize(count)
	_mutex.unlock()
	if last:
		end(agents, OPEN)
	if count >= rows:
		_begin_again(width)


func reward(agents: PackedInt64Array, amounts: PackedFloat32Array, left_out: Dictionary) -> void:
	_mutex.lock()
	for row: int in left_out:
		_latest.erase(agents[row])
	for row in agents.size():
		if amounts[row] != 0.0 and agents[row] in _latest:
			_rewards[_latest[agents[row]]] += amounts[row]
	_mutex.unlock()


## Stops following agents, and gives their last records this link.
func end(agents: PackedInt64Array, link: float) -> void:
	_mutex.lock()
	for agent in agents if _latest else PackedInt64Array():
		if agent in _latest:
			_links[_latest[agent]] = link
		_latest.erase(agent)
	_mutex.unlock()


## The latest full rollout, once, by the plan's ports. It is empty if there is none.
func take_rollout() -> Dictionary:
	_mutex.lock()
	var full := _full
	_full = {}
	_mutex.unlock()
	return full


# Stops following those that have not decided since this was last called.
func _release_idle() -> void:
	end(_latest.keys().filter(func(agent: int) -> bool: return _latest[agent] < _idle_below), LEFT)
	_idle_below = _links.size()
	_turned_away = 0


func _begin_again(width: int) -> void:
	_mutex.lock()
	_idle_below = 0
	_turned_away = 0
	_full = {"records": _records, "rewards": _rewards, "links": _links}
	_records = PackedFloat32Array()
	_rewards = PackedFloat32Array()
	_links = PackedFloat32Array()
	for agent in _latest:
		var row := _latest[agent]
		_latest[agent] = _rewards.size()
		_records.append_array(_full.records.slice(row * width, (row + 1) * width))
		_rewards.append(_full.rewards[row])
	_links.resize(_rewards.size())
	for name: String in _full:
		_full[name].resize((rows + followed) * (width if name == "records" else 1))
	_mutex.unlock()
