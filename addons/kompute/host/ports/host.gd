@tool
extends "../host.gd"
## The work behind [KomputeSummator] and [KomputeModelML], which run only in Python.

var _python := _service.executors.interpreter
var _handle := _python.new_handle()


func close() -> void:
	_python.release(_handle)


func add(total: float, value: float) -> float:
	return value_of(_python.request("ports.add", [_handle, _node.device, total, value]), total)


func reset(_call: Call) -> void:
	close()
	_handle = _python.new_handle()


## Runs an operation on [param first] and then on columns of numbers, which are given by name.
func request(operation: String, first: Variant, columns: Dictionary, fallback: Variant) -> Variant:
	var arguments := [first]
	for name: String in columns:
		var problem := _problem_with(name, columns[name])
		if problem:
			return value_of(Result.failure(problem), fallback)
		arguments.append(PackedFloat64Array(Array(columns[name])))
	return value_of(_python.request(operation, arguments), fallback)


static func _problem_with(name: String, values: Variant) -> String:
	if typeof(values) < TYPE_ARRAY:
		return "%s is of type %s. Pass an array of numbers." % [name, type_string(typeof(values))]
	for value: Variant in values:
		if not (value is float or value is int or value is bool):
			return "%s holds a value of type %s. Pass numbers." % [name, type_string(typeof(value))]
	return ""
