@tool
extends RefCounted
## Some of a decision's agents, what they ask the policy, and its answer.

const Answer := preload("answer.gd")
const Question := preload("question.gd")
const Result := preload("../../values/result.gd")

var agents := PackedInt64Array()
var question := Question.new()
## In self-play, the ModelFile of the past version that plays them.
var opponent: RefCounted
## The rows that could not be used, as keys. An agent whose value is true gets no action at all.
var left_out := {}

## It is null until the part has been answered, which fills in what follows.
var result: Result
var answer := Answer.new()
## Each is an agent and a sentence.
var faults: Array[Array] = []

## Some of an agent's columns of flat rows.
@warning_ignore("integer_division")
func own(agent: int, rows: PackedFloat32Array, first: int, count: int) -> PackedFloat32Array:
	var start := agents.find(agent) * (rows.size() / agents.size()) + first
	return rows.slice(start, start + count)
