@tool
extends RefCounted
## Scores a policy by whole episodes, while the game goes on as it was.
##
## Each agent gives the same number, and an episode is chosen as it begins and then waited for.
## Taking the first that end would favour short ones.


class Episode:
	## Whether it counts. One that was under way as the evaluation began does so only if it is cut.
	var is_whole: bool
	var reward_before: float
	var decisions := 0


var scores := PackedFloat64Array()
## Of all agents together.
var decisions := 0

var _quota: int
var _longest: int
var _most_decisions: int
# How many more episodes are to be chosen, and how many each agent has given or is giving.
var _wanted: int
var _chosen: Dictionary[int, int] = {}
var _followed: Dictionary[int, Episode] = {}
var _unfinished := 0


## An episode that lasts [param longest] decisions is cut, and scores what it has earned by then.
func _init(episodes: int, agents: int, longest: int) -> void:
	_quota = ceili(episodes / float(agents))
	_wanted = _quota * agents
	_longest = longest
	_most_decisions = (_quota + 1) * longest * agents + 1


## An agent is about to act. [param is_first] says whether that begins an episode.
func note_decision(id: int, is_first: bool) -> void:
	decisions += 1
	var episode: Episode = _followed.get(id)
	if not episode and _wanted > 0 and _chosen.get(id, 0) < _quota:
		episode = _follow(id, is_first)
	if episode:
		episode.decisions += 1
		if episode.decisions > _longest:
			_cut(id)


func note_end(id: int, total_reward: float) -> void:
	var episode: Episode = _followed.get(id)
	_followed.erase(id)
	if episode and episode.is_whole:
		_unfinished -= 1
		scores.append(total_reward)


## Agents that are gone or disabled for good are not waited for without end.
func is_over() -> bool:
	if decisions >= _most_decisions:
		for id: int in _followed.keys():
			_cut(id)
		return true
	return _wanted <= 0 and _unfinished == 0


func score() -> float:
	var sum := 0.0
	for total in scores:
		sum += total
	return sum / maxi(scores.size(), 1)


func _follow(id: int, is_whole: bool) -> Episode:
	var agent: Node = instance_from_id(id)
	if not (agent and agent.is_inside_tree()):
		return null
	var episode := Episode.new()
	episode.is_whole = is_whole
	episode.reward_before = 0.0 if is_whole else agent._total_reward
	_followed[id] = episode
	if not agent.tree_exiting.is_connected(_on_left):
		agent.tree_exiting.connect(_on_left.bind(agent))
	if is_whole:
		_chosen[id] = _chosen.get(id, 0) + 1
		_wanted -= 1
		_unfinished += 1
	return episode


# The agent may never begin another episode, so this one stands for all that it still owes.
func _cut(id: int) -> void:
	var episode := _followed[id]
	var owed: int = mini(_quota - _chosen.get(id, 0), _wanted)
	for copy in owed + int(episode.is_whole):
		scores.append(instance_from_id(id)._total_reward - episode.reward_before)
	_chosen[id] = _quota
	_wanted -= owed
	_unfinished -= int(episode.is_whole)
	_followed.erase(id)


# What an agent has earned counts, even if it vanishes with no end to its episode.
func _on_left(agent: Node) -> void:
	note_end(agent.get_instance_id(), agent._total_reward)
