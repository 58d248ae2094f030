extends "case.gd"
## Runs the graphs of graphs.json in plain GDScript, and writes their outputs to outputs.bin.

const Graph := preload("res://addons/kompute/executors/script/graph.gd")


func test_all():
	var outputs := FileAccess.open("res://outputs.bin", FileAccess.WRITE)
	for item in JSON.parse_string(FileAccess.get_file_as_string("res://graphs.json")):
		var graph := Graph.new()
		check_equal(graph.read_baked(item.graph, {}, {}, Marshalls.base64_to_raw).error, "")
		var inputs := {}
		for input in item.inputs:
			inputs[input] = Marshalls.base64_to_raw(item.inputs[input]).to_float32_array()
		outputs.store_buffer(graph.program.run({}, inputs).y.to_byte_array())
