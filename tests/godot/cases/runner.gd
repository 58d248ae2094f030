extends Node
## Runs the one case that the command line names: SCRIPT FUNCTION [ARGUMENTS].


func _ready():
	var words := OS.get_cmdline_user_args()
	var script: GDScript = load("res://cases/%s.gd" % words[0])
	if not script.can_instantiate():
		get_tree().quit(1)
		return
	var case: Node = script.new()
	case.name = "Case"
	# Beside the current scene, so that a case survives changing it.
	get_tree().root.add_child.call_deferred(case)
	case.run.call_deferred(words[1], Array(words.slice(2)))
