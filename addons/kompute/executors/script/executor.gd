@tool
extends "../baked/executor.gd"
## Predicts in plain GDScript, where there is neither Python nor a RenderingDevice. It cannot train.
##
## A model's file has its graph. An imported one needs a plan file, which has it in our terms, and
## so does a policy for anything but its likeliest actions.

const Floats := preload("../../values/floats.gd")
const Form := preload("../baked/form.gd")
const Graph := preload("graph.gd")
const Port := preload("../port.gd")
const Runner := preload("runner.gd")
const Safetensors := preload("../../files/safetensors.gd")
const ScriptPredictor := preload("predictor.gd")
const GRAPHS := preload("programs.json")


func _init(library: Library) -> void:
	_library = library


func open_session(_request: Request) -> Result:
	return Result.failure("Training needs Python or a GPU. " + NO_RENDERER)


func open_predictor(request: Request) -> Result:
	var architecture := request.architecture
	if architecture and architecture.is_imported:
		return _open_baked(request)
	var is_policy := request.name == "act"
	if is_policy:
		var baked := _open_baked(request)
		if baked.code != ERR_FILE_NOT_FOUND or "memory" in architecture.description:
			return baked
	var graph := Graph.new()
	var output := "actions" if is_policy else "y"
	var read: Result
	if architecture:
		read = graph.read_stored(Json.parse(architecture.graph), architecture.tensors, output)
	else:
		read = _read_logistic(graph, request.sizes.features, request.sizes.classes)
	if read.failed:
		return read
	var largest := Floats.MAX_AGENT_VALUE if is_policy else Floats.MAX_FEATURE_VALUE
	var noun := "observation" if is_policy else "value" if architecture else "feature"
	var limit := graph.operators.index_limit
	var bounds := ["index", 0, limit - 1, true] if limit else [noun, -largest, largest, false]
	var ports := {
		"x": _port("input", graph.program.inputs.x.shape).merged({"bounds": bounds}),
		output: _port("output", [1] + graph.program.outputs[output].shape.slice(1)),
	}
	if request.name == "play":
		ports.merge({"forbidden": _port("input", ports.y.shape), "keys": _port("input", [1, 1])})
	if graph.program.outputs[output].size != Floats.count(ports[output].shape):
		return Result.failure("The model is damaged: it gives several rows for one. Restore it.")
	return Result.of(ScriptPredictor.new(graph.program, Port.all_from(ports), GRAPHS.data))


func _open_baked(request: Request) -> Result:
	var found := _library.find(request)
	if found.failed:
		return found
	var file: Library.PlanFile = found.value
	if request.name in file.problems:
		return Result.failure(file.problems[request.name])
	if file.has_forms(request.name):
		var forms := Form.all_in(file, request.name)
		var tensors := request.architecture.tensors
		return forms if forms.failed else Runner.new(file, forms.value, tensors).estimate_work()
	var entries := file.entries(request.name)
	var plan := file.plan(entries[0].key if entries else request.name)
	if plan.failed:
		return plan
	var graph := Graph.new()
	var stored: Variant = file.json("graph/" + request.name)
	var read := graph.read_baked(stored, request.architecture.tensors, {}, file.blob)
	if read.failed:
		return read
	var ports := Port.all_from(plan.value.ports)
	return Result.of(ScriptPredictor.new(graph.program, ports, GRAPHS.data))


static func _read_logistic(graph: Graph, features: int, classes: int) -> Result:
	var outputs := 1 if classes == 2 else classes
	var shapes := {"weights": [outputs, features], "bias": [outputs], "mean": [features]}
	var tensors := {}
	for name: String in shapes:
		tensors[name] = Safetensors.Tensor.new(shapes[name], [0])
	return graph.read_baked(GRAPHS.data.logistic, tensors, {"x": [1, features]})


static func _port(role: String, shape: Array) -> Dictionary:
	return {"role": role, "type": "float32", "shape": shape, "places": []}
