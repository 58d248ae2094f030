@tool
extends "../predictor.gd"
## Predicts in plain GDScript, a row at a time.

const Floats := preload("../../values/floats.gd")
const Graph := preload("graph.gd")
const Program := preload("program.gd")

## About how many multiply-adds a row takes.
var work: int

var _main: Program
# The graphs that decode outputs, and the programs that have been made of them.
var _graphs: Dictionary
var _mutex := Mutex.new()
var _decoders: Dictionary[Array, Program] = {}


func _init(program: Program, own_ports: Dictionary[String, Port], decoding: Dictionary) -> void:
	_main = program
	ports = own_ports
	work = program.work
	_graphs = decoding


@warning_ignore("integer_division")
func _predict(query: Query) -> Result:
	var problem := _problem_with_rows(query)
	if problem:
		return Result.failure(problem, BAD_ROWS)
	var decoders := Array(query.programs.slice(1)).map(_decoder.bind(query.settings))
	var outputs := {}
	for name in query.outputs:
		outputs[name] = PackedFloat32Array()
	for row in query.rows:
		var values := {"pass": PackedFloat32Array([row])}.merged(query.settings)
		for name: String in query.inputs:
			var width: int = query.inputs[name].size() / query.rows
			values[name] = query.inputs[name].slice(row * width, (row + 1) * width)
		values.merge(_main.run(query.tensors, values))
		var checked: PackedFloat32Array = values.get("y", values.get("actions", []))
		if Floats.find_beyond(checked, Floats.MAX_FLOAT) >= 0:
			return _overflow(row)
		for decoder: Program in decoders:
			values.merge(decoder.run({}, values))
		for name in query.outputs:
			var wanted := query.outputs[name]
			outputs[name].append_array(values[name].slice(0, wanted) if wanted else values[name])
	return Result.of(outputs)


@warning_ignore("integer_division")
func _decoder(name: String, settings: Dictionary) -> Program:
	var width := ports.y.width
	var shapes := {"y": [1, 1, width], "forbidden": [1, 1, width]}
	for port: String in settings:
		var size: int = settings[port].size()
		shapes[port] = [size / width, width] if port == "action_ranks" else [size]
	_mutex.lock()
	if [name, shapes] not in _decoders:
		var graph := Graph.new()
		graph.read_baked(_graphs[name], {}, shapes)
		_decoders[[name, shapes]] = graph.program
	var program := _decoders[[name, shapes]]
	_mutex.unlock()
	return program
