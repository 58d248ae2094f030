@tool
extends RefCounted
## Runs a model on a texture, on the renderer's own device. Any thread but the main one may use it.

const Canvas := preload("canvas.gd")
const Job := preload("job.gd")
const LoadedPlan := preload("loaded_plan.gd")
const MainDevice := preload("main_device.gd")
const Picture := preload("picture.gd")
const PictureStep := preload("picture_step.gd")
const PlanFile := preload("../baked/plan_file.gd")
const Predictor := preload("predictor.gd")
const Program := preload("program.gd")
const Query := preload("../query.gd")
const Result := preload("../../values/result.gd")
const Sight := preload("../sight.gd")
const MISSED := "The source has no picture on the renderer's device. Give a texture that has one."
const SHAPES := (
	"[channels, height, width], [height, width, channels], [height, width] or [channels], "
	+ "with 1, 3 or 4 channels"
)

## The shapes of one row.
var input_shape: Array
var output_shape: Array

var _device: MainDevice
var _predictor: Predictor
var _kernels: PlanFile
# A call holds the mutex until its work is recorded. It guards what follows it.
var _mutex := Mutex.new()
var _plan: LoadedPlan
var _key := []
# A program for each pass, by what it does to which port.
var _passes: Dictionary[String, Array] = {}
var _canvas: Canvas


func _init(device: MainDevice, predictor: Predictor, kernels: PlanFile) -> void:
	_device = device
	_predictor = predictor
	_kernels = kernels
	input_shape = predictor.ports.x.shape.slice(1)
	output_shape = predictor.ports.y.shape.slice(1)


## Gives the query's outputs for the picture. The output "x" is what the model was given.
func look(sight: Sight, query: Query) -> Result:
	return _perform(sight, query, "")


## Gives the picture in the port "y", as the model would have to give it for that to be drawn.
func sample_as_output(sight: Sight, query: Query) -> Result:
	return _perform(sight, query, "sample")


## Gives a Canvas, into which it draws the model's output.
func draw(sight: Sight, query: Query) -> Result:
	return _perform(sight, query, "paint")


# `kernel` is what follows each pass, on the port "y".
func _perform(sight: Sight, query: Query, kernel: String) -> Result:
	var picture := Picture.new(input_shape, sight.resolution)
	var problem := _misfit(picture, sight, kernel)
	if problem:
		return Result.failure(problem)
	_mutex.lock()
	var result := _load(sight, picture, query.programs, kernel)
	var plan := _plan
	var canvas := _canvas
	var pieces := {}
	var job: Job
	var programs := []
	if not result.failed:
		job = Predictor.job_for(query, plan)
		for turn in _passes["x"].size():
			programs.append(_passes["x"][turn])
			job.run(programs[-1])
			for name in query.programs:
				job.run(plan.program(name))
			if kernel:
				programs.append(_passes[kernel][turn])
				job.run(programs[-1])
			Predictor.read_pass(query, plan, job, _rows_in(turn, picture), pieces)
		result = job.record(query.pace)
		_key = [] if result.failed else _key
		_plan = null if result.failed else _plan
	if programs.any(func(program: Program) -> bool: return program.steps[0].has_missed):
		result = Result.failure(MISSED)
	_mutex.unlock()
	result = result if result.failed else job.wait()
	if result.failed or kernel == "paint":
		return result if result.failed else Result.of(canvas)
	return Predictor.outputs_from(query, plan, pieces)


func _misfit(picture: Picture, sight: Sight, kernel: String) -> String:
	if not ((picture.has_colours() or picture.has_positions()) and picture.size != Vector2i.ZERO):
		var message := "The model takes %s, which is no picture. Give it %s, or [2] for positions."
		return message % [input_shape, SHAPES]
	if (picture.has_colours() or kernel == "sample") and not sight.source.is_valid():
		return MISSED if sight.texture else "It has nothing to look at. Set source or viewport."
	var output := Picture.new(output_shape, sight.resolution)
	if (
		kernel
		and not (output.has_colours() and output.has_sound_size() and output.rows == picture.rows)
	):
		var message := "The model takes %s and gives %s, which cannot be drawn. Use look_async(), "
		return message % [input_shape, output_shape] + "or give it an output of %s." % SHAPES
	return ""


func _load(sight: Sight, picture: Picture, programs: PackedStringArray, kernel: String) -> Result:
	if not _plan or _key != sight.key():
		if not (_plan and _plan.sizes.rows == _predictor.bucket_for(picture.rows)):
			var loaded := _predictor.load_for(picture.rows, programs)
			if loaded.failed:
				return loaded
			_plan = loaded.value
		_key = sight.key()
		_passes = {}
	var gain := Vector3.ONE / sight.deviation
	var shift := -sight.mean * gain
	var scaling := [Vector4(gain.x, gain.y, gain.z, 1.0), Vector4(shift.x, shift.y, shift.z, 0.0)]
	var result := _add(
		"x", "sample" if picture.has_colours() else "locate", picture, sight, scaling
	)
	if kernel and not result.failed:
		var span := sight.output_range.y - sight.output_range.x
		var low := Vector4.ONE * sight.output_range.x
		scaling = (
			[Vector4.ONE * span, low] if kernel == "sample" else [Vector4.ONE / span, -low / span]
		)
		result = _add(kernel, kernel, Picture.new(output_shape, sight.resolution), sight, scaling)
	return result if result.failed else _plan.compile(programs)


func _add(name: String, kernel: String, picture: Picture, sight: Sight, scaling: Array) -> Result:
	if name in _passes:
		return Result.of()
	var compiled := _device.pipelines.kernel(_kernels.kernel("kernel/vision/" + kernel))
	_device.pipelines.compile([compiled])
	if compiled.problem:
		var message := "The renderer's device refused the kernel vision/%s. Godot says: %s"
		return Result.failure(message % [kernel, compiled.problem])
	if kernel == "paint" and not (_canvas and _canvas.size == picture.size):
		_canvas = Canvas.new(_device, picture.size)
	var port := "x" if name == "x" else "y"
	var programs := []
	for first in range(0, picture.rows, _plan.sizes.rows):
		var offset := _plan.ports[port].places[0].offset
		var settings := picture.settings(first, _rows_in(programs.size(), picture), offset)
		var step := PictureStep.new(compiled, _plan.buffer_of(port), settings, sight)
		step.scale_by(scaling[0], scaling[1])
		if kernel == "sample":
			step.read_through(_device.sampler())
		elif kernel == "paint":
			step.draw_into(_canvas)
		programs.append(Program.new([step], _device.scale))
	_passes[name] = programs
	return Result.of()


func _rows_in(turn: int, picture: Picture) -> int:
	return mini(_plan.sizes.rows, picture.rows - turn * _plan.sizes.rows)
