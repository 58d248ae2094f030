@tool
extends "../network/model.gd"
## A network that can also be run on a texture. Any thread but the main one may do that.

const Samples := preload("../../values/samples.gd")
const Sight := preload("../../executors/sight.gd")
const CANNOT_PAINT := "It takes %s and gives %s. To paint, it must take [2] and give a colour."

var _viewing := Mutex.new()
var _viewer: RefCounted
var _viewed: RefCounted


func _init(where: Placement, settings: Variant, model: Model) -> void:
	# It has the renderer at work in any case, so "auto" need not start Python as well.
	where.skips_python = where.executors.has_renderer
	super(where, settings, model)


## Gives what a program makes of the picture: "predict", "probabilities" or "classes".
func look(program: String, sight: Sight, settings: Dictionary, pace: Pace) -> Result:
	var found := _viewer_for(settings)
	if found.failed:
		return found
	var file: ModelFile = found.value[1]
	var width := Floats.count(found.value[0].output_shape)
	if Answers.problem(file, program, width):
		return Result.failure(Answers.problem(file, program, width))
	var query := Answers.query_for(file, program, width)
	query.pace = pace
	return Answers.from(found.value[0].look(sight, query), file, program)


## Gives what the model would be given.
func capture(sight: Sight, settings: Dictionary, pace: Pace) -> Result:
	var found := _viewer_for(settings)
	found = found if found.failed else found.value[0].look(sight, _reading(["x"], pace))
	return found if found.failed else Result.of(found.value.x)


## Puts the canvas that it has drawn into in [param drawn], and gives true.
func draw(sight: Sight, settings: Dictionary, pace: Pace, drawn: Array) -> Result:
	var found := _viewer_for(settings)
	if found.failed:
		return found
	var query := Answers.query_for(found.value[1], "predict", 0)
	query.outputs = {}
	query.pace = pace
	found = found.value[0].draw(sight, query)
	drawn.append(found.value)
	return found if found.failed else Result.of(true)


## Gives Samples: the position of each pixel, with its colour as the target.
func pixels(sight: Sight, settings: Dictionary, pace: Pace) -> Result:
	var found := _viewer_for(settings)
	if found.failed:
		return found
	var viewer: RefCounted = found.value[0]
	if viewer.input_shape != [2] or viewer.output_shape not in [[1], [3], [4]]:
		return Result.failure(
			"The model cannot paint. " + CANNOT_PAINT % [viewer.input_shape, viewer.output_shape]
		)
	found = viewer.sample_as_output(sight, _reading(["x", "y"], pace))
	if found.failed:
		return found
	var samples := Samples.new()
	samples.rows = Rows.new(found.value.x, 2)
	samples.targets = found.value.y
	samples.ring = true
	return Result.of(samples)


# Gives a Viewer, and the latest ModelFile.
func _viewer_for(settings: Dictionary) -> Result:
	if settings.device not in ["auto", "renderer"]:
		var message := 'device is "%s", but only "renderer" can see textures. Use that, or "auto".'
		return Result.failure(message % settings.device)
	if not placement.executors.has_renderer:
		return Result.failure("It needs the renderer to see, but " + Placement.Executor.NO_RENDERER)
	var result := check(settings)
	if result.failed:
		return result
	var file := latest()
	_viewing.lock()
	if _viewed != file.architecture:
		result = placement.executors.renderer().open_viewer(request_for(file, settings))
		_viewer = result.value
		_viewed = null if result.failed else file.architecture
	var viewer := _viewer
	_viewing.unlock()
	return result if result.failed else Result.of([viewer, file])


static func _reading(ports: Array[String], pace: Pace) -> Query:
	var query := Query.new()
	query.pace = pace
	for port in ports:
		query.outputs[port] = 0
	return query
