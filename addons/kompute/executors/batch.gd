@tool
extends RefCounted
## Work for a session, done in this order: writes, runs, repeats, closing runs and reads.

const Port := preload("port.gd")


class Write:
	var port: String
	## A number, a packed array of floats, or bytes.
	var value: Variant
	var first_row: int
	## The numbers in a row, if that is fewer than the port's. The rest are zeros.
	var width: int


class Run:
	var program: String
	var turns: int

	func _init(name: String, count: int) -> void:
		program = name
		turns = count


var writes: Array[Write] = []
var runs: Array[Run] = []
## These are cut short where the frame's budget ends, but at least one turn is run.
var repeats: Array[Run] = []
var closing: Array[Run] = []
var reads := PackedStringArray()


func write(port: String, value: Variant, first_row := 0, width := 0) -> void:
	writes.append(Write.new())
	writes[-1].port = port
	writes[-1].value = value
	writes[-1].first_row = first_row
	writes[-1].width = width


func write_all(values: Dictionary) -> void:
	for port: String in values:
		write(port, values[port])


## Writes those of a model's tensors that a plan has ports for.
func write_tensors(tensors: Dictionary, ports: Dictionary[String, Port]) -> void:
	for name: String in tensors:
		var shape: Array = tensors[name].shape
		if Port.TENSOR + name in ports:
			write(Port.TENSOR + name, tensors[name].data, 0, shape[1] if shape.size() == 2 else 0)


func run(program: String, turns := 1) -> void:
	runs.append(Run.new(program, turns))


func repeat(program: String, turns: int) -> void:
	repeats.append(Run.new(program, turns))


func close_with(program: String) -> void:
	closing.append(Run.new(program, 1))


func read(ports: PackedStringArray) -> void:
	reads.append_array(ports)
