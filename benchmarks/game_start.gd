extends "game_part.gd"
## What a node adds to a game's start-up.


func _measure(settings: Dictionary) -> Dictionary:
	return {"start_up": _time(_add_node.bind(settings.node))}
