@tool
extends RefCounted
## A device's compiled kernels. Any thread may use it.

const ErrorLog := preload("error_log.gd")
const PlanFile := preload("../baked/plan_file.gd")
const MOST_COMPILERS := 8


## Whoever compiles it holds its mutex, so that this happens once.
class Kernel:
	var shader: RID
	var pipeline: RID
	## Why the device refused it, if it did.
	var problem := ""
	var spirv: PackedByteArray
	var size: int
	var constants: Array
	var mutex := Mutex.new()


var _rd: RenderingDevice
var _errors: ErrorLog
var _mutex := Mutex.new()
var _kernels: Dictionary[Array, Kernel] = {}


func _init(rd: RenderingDevice, errors: ErrorLog) -> void:
	_rd = rd
	_errors = errors


## A kernel that may be yet to compile. [param constants] has the value for each id from 0.
func kernel(spirv: PackedByteArray, constants := []) -> Kernel:
	var key := [PlanFile.digest(spirv), constants]
	_mutex.lock()
	if key not in _kernels:
		_kernels[key] = Kernel.new()
		_kernels[key].spirv = spirv
		_kernels[key].size = spirv.size()
		_kernels[key].constants = constants
	var found := _kernels[key]
	_mutex.unlock()
	return found


## Compiles those that need it, on the cores that a game is unlikely to be using.
@warning_ignore("integer_division")
func compile(kernels: Array) -> void:
	var missing := kernels.filter(func(one: Kernel) -> bool: return not one.pipeline.is_valid())
	# The largest takes longest, so it must not be left until last.
	missing.sort_custom(func(a: Kernel, b: Kernel) -> bool: return a.size > b.size)
	var helpers: Array[Thread] = []
	for index in range(1, mini(missing.size(), mini(OS.get_processor_count() / 2, MOST_COMPILERS))):
		helpers.append(Thread.new())
		helpers[-1].start(_compile_those_free.bind(missing), Thread.PRIORITY_LOW)
	_compile_those_free(missing)
	for helper in helpers:
		helper.wait_to_finish()
	# Another caller may still be compiling some.
	for one: Kernel in missing:
		one.mutex.lock()
		one.mutex.unlock()


## Call it on the device's own thread.
func free_all() -> void:
	for one: Kernel in _kernels.values():
		if one.shader.is_valid():
			_rd.free_rid(one.shader)
	_kernels.clear()


func _compile_those_free(kernels: Array) -> void:
	for one: Kernel in kernels:
		if one.mutex.try_lock():
			if not (one.pipeline.is_valid() or one.problem):
				_compile(one)
			one.mutex.unlock()


func _compile(one: Kernel) -> void:
	var stages := RDShaderSPIRV.new()
	stages.bytecode_compute = one.spirv
	var constants: Array[RDPipelineSpecializationConstant] = []
	for id in one.constants.size():
		constants.append(RDPipelineSpecializationConstant.new())
		constants[-1].constant_id = id
		constants[-1].value = one.constants[id]
	_errors.listen()
	one.shader = _rd.shader_create_from_spirv(stages, "Kompute")
	if one.shader.is_valid():
		one.pipeline = _rd.compute_pipeline_create(one.shader, constants)
	var error := _errors.heard()
	if not one.pipeline.is_valid():
		one.problem = error if error else "It gave no reason."
	one.spirv = []
