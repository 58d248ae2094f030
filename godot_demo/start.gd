extends Node
## Opens the menu. Without a display it opens a demo that prints what it learns instead.


func _ready() -> void:
	var scene := "menu.tscn"
	if "--selftest" in OS.get_cmdline_user_args():
		scene = "selftest/selftest.tscn"
	elif DisplayServer.get_name() == "headless":
		scene = "demo.tscn"
	get_tree().change_scene_to_file.call_deferred("res://godot_demo/" + scene)
