@tool
extends RefCounted
## Tells a run's training episodes from those that an evaluation has played, wholly or in part.

const Evaluation := preload("evaluation.gd")

## It is null while the brain trains.
var evaluation: Evaluation

# Time is counted in the brain's decisions, each of which is for many agents.
var _now := 0
var _training_since := 0
var _began: Dictionary[int, int] = {}
# The agents of the latest decision, and those that have ended an episode since.
var _deciders := PackedInt64Array()
var _ended := PackedInt64Array()
var _longest_in_training := 0
var _was_under_way: bool


## [param is_under_way] says whether agents have acted before the run began.
func _init(is_under_way: bool) -> void:
	_was_under_way = is_under_way


func note_decision(agents: PackedInt64Array) -> void:
	_now += 1
	if evaluation:
		for id in agents:
			evaluation.note_decision(id, not (id in _began or (_was_under_way and _now == 1)))
	# Mostly the same agents decide as last time, and then only those that ended need a look.
	var are_same := agents == _deciders
	for id in _ended if are_same else agents:
		if id not in _began and (not are_same or id in agents):
			_began[id] = _now
	_deciders = agents
	_ended.clear()


## Returns whether the episode was all training.
func note_end(agent: Node, total_reward: float) -> bool:
	var id := agent.get_instance_id()
	var began: int = _began.get(id, _now + 1)
	_began.erase(id)
	_ended.append(id)
	if evaluation:
		evaluation.note_end(id, total_reward)
	if evaluation or began <= _training_since:
		return false
	_longest_in_training = maxi(_longest_in_training, _now + 1 - began)
	return true


## The brain's own count leaves out those that are disabled between their turns.
func agent_count(counted_by_brain: int) -> int:
	return maxi(maxi(counted_by_brain, _began.size()), 1)


## An episode is cut after [param longest] decisions, or twice the longest in training if more.
func begin_evaluation(episodes: int, agents: int, longest: int) -> void:
	for id: int in _began.keys():
		if not is_instance_id_valid(id):
			_began.erase(id)
	var limit := maxi(longest, 2 * _longest_in_training)
	evaluation = Evaluation.new(episodes, agent_count(agents), limit)


func end_evaluation() -> void:
	evaluation = null
	_training_since = _now
