@tool
extends RefCounted
## When a run evaluates and when it is over, by its node's settings.

const Checkpoint := preload("../../files/checkpoint.gd")
const Checks := preload("../checks.gd")
## By default a run has at most so many evaluations, and trains for this many times their steps.
const MOST_EVALUATIONS := 20
const TRAINING_PER_EVALUATION := 4

var _node: Node
var _brain: Node
var _checkpoint: Checkpoint
var _evaluates_at := 0


func _init(node: Node, brain: Node, checkpoint: Checkpoint) -> void:
	_node = node
	_brain = brain
	_checkpoint = checkpoint
	plan_evaluation(0)


## What is wrong with a run's settings, or nothing.
static func problem_with(node: Node) -> String:
	var problems: Array[String] = [
		Checks.count("steps", node.steps, 1, 1 << 53),
		Checks.count("evaluation_interval", node.evaluation_interval, 0, 1 << 53),
		Checks.count("evaluation_episodes", node.evaluation_episodes),
		Checks.count("longest_episode", node.longest_episode),
		Checks.unless(not is_nan(node.target_score), "target_score", NAN, "a number, or INF"),
	]
	return Checks.first(problems)


func plan_evaluation(decisions_in_last: int) -> void:
	var least: int = maxi(ceili(_node.steps / float(MOST_EVALUATIONS)), _brain.rollout)
	var usual := maxi(least, TRAINING_PER_EVALUATION * decisions_in_last)
	var interval: int = _node.evaluation_interval
	_evaluates_at = _checkpoint.steps + (interval if interval else usual)


func is_evaluation_due() -> bool:
	return _checkpoint.steps >= mini(_evaluates_at, _node.steps)


func has_reached_goal(score: float) -> bool:
	return _checkpoint.steps >= _node.steps or score >= _node.target_score
