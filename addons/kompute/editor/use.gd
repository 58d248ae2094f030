@tool
extends RefCounted
## One thing in the project that may need plans: a model's file, a node in a scene, or a note.

const ModelFile := preload("../files/model_file.gd")
const Note := preload("../executors/baked/note.gd")
const Request := preload("../executors/request.gd")

## The file that it is in.
var path: String
## How a message names it.
var place: String
var note: Note
## A copy of the scene's node, which this owns.
var node: Node
## For a brain, each set of sensors that its agents may have, or null if it may have no agents.
var sensor_sets: Array = [null]
## Why the editor cannot tell which sensors its agents have, if it cannot.
var sensor_problem := ""

## The model of a model's file, if it holds one that needs plans.
var model: ModelFile
## The plan that a node cannot do without, if it has a model.
var request: Request
## Why it could not be opened or baked.
var problem := ""


func _init(file: String) -> void:
	path = file
	place = file


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE and node:
		node.free()


## A message with its place in front, as a list that is empty if the message is.
func placed(message: String) -> PackedStringArray:
	return ["%s: %s" % [place, message]] if message else []
