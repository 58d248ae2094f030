extends "game_part.gd"
## What a node adds to a game's start-up, and what its first call then costs the main thread.

var _deferred_from := 0
var _deferred := 0.0


func _measure(settings: Dictionary) -> Dictionary:
	# Deferred calls run in order, so these two enclose what the node puts off.
	(func() -> void: _deferred_from = Time.get_ticks_usec()).call_deferred()
	var start_up := _time(_add_node.bind(settings.node))
	(func() -> void: _deferred = _since(_deferred_from)).call_deferred()
	if settings.pause > 0:
		await get_tree().create_timer(settings.pause).timeout
	var first_call := _time(_first_call(get_child(0), settings.node))
	return {"start_up": start_up + _deferred, "first_call": first_call}


func _first_call(node: Node, kind: String) -> Callable:
	if kind == "brain":
		node.observations = PackedStringArray(["place[2]"])
		node.actions = PackedStringArray(["move"])
		return node.prepare_async
	if kind not in ["network", "logistic_regression"]:
		return node.list_devices_async
	if kind == "network":
		node.model = load(ADDON + "nodes/model.gd").mlp([2, 8, 2])
	return node.train.bind([[0, 0], [1, 1]], [0, 1])
