@tool
extends "../executor.gd"
## Runs plans in kpcore, which compiles them for its own Vulkan device or for numpy.

const Interpreter := preload("interpreter.gd")
const Json := preload("../../files/json.gd")
const PacedPredictor := preload("paced_predictor.gd")
const PythonPredictor := preload("predictor.gd")
const PythonSession := preload("session.gd")
const PythonShader := preload("shader.gd")
const Scheduler := preload("../scheduler.gd")

var _interpreter: Interpreter
var _gpu: Scheduler
var _cpu: Scheduler


func _init(interpreter: Interpreter, gpu: Scheduler, cpu: Scheduler) -> void:
	_interpreter = interpreter
	_gpu = gpu
	_cpu = cpu


func open_session(request: Request) -> Result:
	var session := PythonSession.new(_interpreter)
	var opened := _interpreter.request("sessions.open", [session.handle, _encoded(request)])
	if opened.failed:
		return opened
	var about: Dictionary = JSON.parse_string(opened.value)
	session.describe(about, _cpu if about.device == "cpu" else _gpu)
	return Result.of(session)


func open_predictor(request: Request) -> Result:
	var is_text := request.file.kind == "text"
	var kind: GDScript = PacedPredictor if is_text else PythonPredictor
	var predictor: PythonPredictor = kind.new(_interpreter, request.architecture)
	var opened := _interpreter.request("predictors.open", [predictor.handle, _encoded(request)])
	if opened.failed:
		return opened
	predictor.ports = PythonPredictor.Port.all_from(JSON.parse_string(opened.value))
	if is_text:
		predictor.scheduler = _gpu
		predictor.limits = _interpreter.request("predictors.limits", [predictor.handle]).value
	return Result.of(predictor)


func open_shader() -> Result:
	return Result.of(PythonShader.new(_interpreter))


func first_model(design: Dictionary) -> Result:
	return _interpreter.request("models.first", [Json.stringify(design)])


func normalized(architecture: Architecture) -> Result:
	return _interpreter.request("models.normalized", [architecture.content()])


# The bridge takes no typed containers.
static func _encoded(request: Request) -> Dictionary:
	return {
		"name": request.name,
		"file": {}.merged(request.file),
		"model": request.architecture.content() if request.architecture else PackedByteArray(),
		"sizes": {}.merged(request.sizes),
		"programs": Array(request.programs),
		"device": request.device,
		"precision": request.precision,
		"budget_ms": request.budget_ms,
		"gpu_failure": request.gpu_failure,
	}
