extends "game_part.gd"
## Loading a large model in a running game.


func _measure(_settings: Dictionary) -> Dictionary:
	var network := _add_node("network")
	var started: Array[Signal] = []
	_time_first_use(func() -> void: started.append(network.list_devices_async()))
	await started[0]
	var readings := {}
	for kind: String in ["kpmodel", "onnx"]:
		await get_tree().process_frame
		_main_thread.clear()
		var began := Time.get_ticks_usec()
		var answer: Signal = network.load_model_async("res://large." + kind)
		_main_thread.append(_since(began))
		await answer
		var took := _since(began)
		await get_tree().process_frame
		readings[kind] = {"took": took, "main_thread": _main_thread.duplicate()}
	return readings
