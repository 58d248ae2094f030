extends CanvasLayer
## A button over a demo that returns to the menu. Escape presses it.


func _on_button_pressed() -> void:
	get_tree().change_scene_to_file("res://godot_demo/menu.tscn")
	queue_free()
