@tool
extends RefCounted
## A brain's agents: who takes part, and what each was last told to do.
##
## Those that decide next are moved to the first slots, so that a decision is a run of slots.

const Field := preload("field.gd")
const Floats := preload("../../values/floats.gd")
const Journal := preload("journal.gd")
const Observer := preload("observer.gd")
const Part := preload("part.gd")
const Recall := preload("recall.gd")
const Roster := preload("roster.gd")
const Sensors := preload("sensors.gd")
const Spaces := preload("spaces.gd")
const Step := preload("step.gd")

## It is null until the brain can decide.
var spaces: Spaces
var roster := Roster.new()
var observer := Observer.new()
var recall := Recall.new()
var journal := Journal.new()
## The agents that the player controls.
var demonstrators: Array[Node] = []
## Whether an agent has gained a sensor since it joined. The brain clears it.
var has_new_sensors := false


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
	journal.end_demonstration(id)
	var reward := roster.take_reward(agent)
	if spaces:
		journal.note_removal(id, reward)


## It returns what the agent has earned since its last decision.
func end_episode(agent: Node, timed_out: bool) -> float:
	var id := agent.get_instance_id()
	var reward := roster.take_reward(agent)
	var memory := recall.take_memory(id)
	journal.end_demonstration(id)
	# A second episode since the last decision holds no decision.
	if not spaces or agent.is_demonstrator or journal.has_ended(id):
		return reward
	if timed_out:
		var seen := observer.observation(agent)
		# NaN keeps a row out of training.
		seen = seen if seen else Floats.filled(spaces.observations.width, NAN)
		journal.note_truncation(id, reward, seen, memory)
	else:
		journal.note_termination(id, reward)
	return reward


## Begins a decision for these agents, or with none for all. It returns how many are to
## [method observe] as learners, and how many after those as their opponents.
func begin_step(chosen: Array, is_imitating: bool, has_opponents: bool) -> Vector2i:
	for agent: Variant in demonstrators.duplicate() if is_imitating else []:
		if is_instance_valid(agent) and (chosen.is_empty() or agent in chosen):
			_record(agent)
	roster.close_gaps()
	journal.begin_step()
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
	var part := observer.ask(roster.agents, first, count)
	part.agents = roster.ids.slice(first, first + count)
	part.question.memory = recall.memory_of(part.agents)
	return part


## What has happened since the last decision, once [param count] agents have observed.
func end_step(count: int) -> Step:
	var taken := journal.end_step()
	taken.agents = roster.ids.slice(0, count)
	taken.rewards = roster.rewards.slice(0, count)
	roster.rewards = Floats.filled(count) + roster.rewards.slice(count)
	return taken


## Hands out the actions of parts that have been answered. The agents of one that failed keep the
## actions that they had, as do those that did not decide.
func act(parts: Array[Part]) -> void:
	recall.begin(parts, roster.size())
	var first := 0
	# One agent may ask for another's action as it acts, so all are stored first.
	for part in parts:
		if part.answer.actions:
			roster.put_actions(first, part.answer.actions)
			recall.remember(part)
		first += part.agents.size()
	first = 0
	for part in parts:
		observer.report(part.faults)
		_hand_out(part, first)
		first += part.agents.size()


## An agent's latest action, or zeros if it has had none.
func actions_of(agent: Node, field: Field) -> PackedFloat32Array:
	var slot: int = agent._slot
	if slot < 0:
		return _recalled(agent, field)
	if not (spaces and spaces.actions.by_name.get(field.name) == field):
		return Floats.filled(field.size)
	var start := slot * spaces.actions.width + field.start
	if start + field.size > roster.actions.size() or agent.get_instance_id() in recall.pinned:
		return _recalled(agent, field)
	return roster.actions.slice(start, start + field.size)


## The part in which an agent last decided. It is null if there is none, or if that lacks the field.
func latest_part(agent: Node, field: Field) -> Part:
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
	journal.drop_step()
	roster.close_gaps()


func _hand_out(part: Part, first: int) -> void:
	var actions := part.answer.actions
	var agents := roster.agents
	var has_idlers := true in part.left_out.values()
	var width := roster.action_width
	var start := 0
	for slot in range(first, first + (part.agents.size() if actions else 0)):
		var agent := agents[slot]
		if agent and not (has_idlers and part.left_out.get(slot - first)):
			agent._act(actions.slice(start, start + width))
		start += width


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
		journal.note_demonstration(id, seen, done)


static func _is_on_first_team(agent: Node) -> bool:
	return agent.team == 0
