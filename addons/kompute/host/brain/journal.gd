@tool
extends RefCounted
## Notes what happens to a brain's agents between decisions, and hands it over as a Step.

const Step := preload("step.gd")
const RECENT_EPISODES := 100

var _events := Step.new()
# While agents observe: those that had left before.
var _departures: Step
var _recent_rewards := PackedFloat64Array()
# A number for the episode that each demonstrator is in, and how many have been given out.
var _episodes: Dictionary[int, int] = {}
var _episode_count := 0


## Whether an agent has ended an episode since the last decision.
func has_ended(agent: int) -> bool:
	return agent in _events.terminated or agent in _events.truncated


func note_removal(agent: int, reward: float) -> void:
	_events.removed.append(agent)
	_events.removed_rewards.append(reward)


func note_termination(agent: int, reward: float) -> void:
	_events.terminated.append(agent)
	_events.terminated_rewards.append(reward)


func note_truncation(
	agent: int, reward: float, seen: PackedFloat32Array, memory: PackedFloat32Array
) -> void:
	_events.truncated.append(agent)
	_events.truncated_rewards.append(reward)
	_events.final_observations.append_array(seen)
	_events.final_memory.append_array(memory)


func note_demonstration(agent: int, seen: PackedFloat32Array, done: PackedFloat32Array) -> void:
	_episode_count += 1
	_events.shown.append(agent)
	_events.shown_episodes.append(_episodes.get_or_add(agent, _episode_count))
	_events.shown_observations.append_array(seen)
	_events.shown_actions.append_array(done)


## An agent's next demonstration will begin a new episode.
func end_demonstration(agent: int) -> void:
	_episodes.erase(agent)


func count_episode(total_reward: float) -> void:
	_recent_rewards.append(total_reward)
	if _recent_rewards.size() > RECENT_EPISODES:
		_recent_rewards.remove_at(0)


func mean_reward() -> float:
	var sum := 0.0
	for total in _recent_rewards:
		sum += total
	return sum / maxi(_recent_rewards.size(), 1)


## Agents are about to observe. One that leaves meanwhile is still in this step, so it is removed
## in the next.
func begin_step() -> void:
	_departures = Step.new()
	_swap_departures(_events, _departures)


## What has happened since the last decision.
func end_step() -> Step:
	var taken := _events
	_swap_departures(taken, _departures)
	_events = _departures
	return taken


## Forgets what has happened since the last decision.
func drop_step() -> void:
	_events = Step.new()


static func _swap_departures(one: Step, other: Step) -> void:
	for field: StringName in [&"removed", &"removed_rewards"]:
		var values: Variant = one.get(field)
		one.set(field, other.get(field))
		other.set(field, values)
