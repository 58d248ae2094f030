@tool
extends "network.gd"
## The operations behind KomputeVision. They have no twins, since Python has no textures.

const Canvas := preload("../canvas.gd")
const Picture := preload("../picture.gd")
const PictureStep := preload("../picture_step.gd")
const MISSED := "The source has no picture on the renderer's device. Give a texture that has one."
const SHAPES := (
	"[channels, height, width], [height, width, channels], [height, width] or [channels], "
	+ "with 1, 3 or 4 channels"
)
const CANNOT_PAINT := "The model takes %s and gives %s. To paint, it must take [2] and give %s."
const CANNOT_DRAW := (
	"The model takes %s and gives %s, which cannot be drawn. Use look_async(), or give it an "
	+ "output of %s."
)


## The dispatches that feed a model a picture and draw what it gives: one of each for every pass.
class Lens:
	var key: Array
	var executor: Executor
	var picture: Picture
	var feeds: Array[PictureStep] = []
	var draws: Array[PictureStep] = []
	var canvas: Canvas

	func rows_in(turn: int) -> int:
		return mini(executor.facts.rows, picture.rows - turn * executor.facts.rows)


func do_look(task: Task, handle: int, sight: Dictionary) -> Variant:
	return (await _look(task, handle, sight)).get("outputs")


func do_look_proba(task: Task, handle: int, sight: Dictionary) -> PackedFloat32Array:
	return _as_chances(await _look(task, handle, sight))


func do_look_classes(task: Task, handle: int, sight: Dictionary) -> Variant:
	return _as_classes(await _look(task, handle, sight))


func do_capture(task: Task, handle: int, sight: Dictionary) -> Variant:
	var lens := _lens(task, _held(task, handle), sight)
	if not lens:
		return null
	var width := lens.picture.channels * lens.picture.pixels_in_row
	return await _read_passes(task, lens, lens.executor.facts.variables.x, width, false)


func do_draw(task: Task, handle: int, sight: Dictionary, shown: Texture2DRD) -> bool:
	var holder := _held(task, handle)
	var lens := _lens(task, holder, sight)
	if not (lens and (lens.canvas or _add_canvas(task, holder, lens, sight))):
		return false
	for turn in lens.feeds.size():
		lens.executor.run_step(lens.feeds[turn])
		lens.executor.run("predict")
		lens.executor.run_step(lens.draws[turn])
	if await task.wait_for(lens.executor.mark(), _player.renderer) and _has_seen(task, lens.feeds):
		Canvas.show.call_deferred(lens.canvas, shown)
	return true


func do_paint(
	task: Task, handle: int, settings: Dictionary, budget_ms: float, sight: Dictionary
) -> Variant:
	var holder := _held(task, handle)
	var baked := _plans(task, holder.model) if holder else null
	if not (baked and _is_sound(task, sight, true) and _built_in(task)):
		return null
	var places := Picture.new(baked.facts.input_shape, sight.resolution)
	var colours := Picture.new(baked.facts.output_shape, sight.resolution)
	if not (places.has_positions() and colours.has_colours() and colours.pixels_in_row == 1):
		return task.fail(CANNOT_PAINT % (_shapes(baked) + ["[1], [3] or [4]"]))
	# The kernels fill the records in, on the device.
	var samples := {"count": places.rows, "labels": PackedStringArray()}
	samples.rows = Floats.zeros(4 * places.rows * 2).to_float32_array()
	samples.targets = Floats.zeros(4 * places.rows * colours.channels).to_float32_array()
	samples.feed = _painting_feed.bind(task, places, colours, sight)
	var plain := settings.merged({"normalize": false, "validation_share": 0.0, "patience": 0}, true)
	return await do_train(task, handle, plain, budget_ms, samples)


# Returns what brings the records' colours up to date, and says whether the source is still there.
func _painting_feed(
	run: Run, task: Task, places: Picture, colours: Picture, sight: Dictionary
) -> Callable:
	var records := run.executor.buffer(run.facts.records)
	var pitch := {"pixel_pitch": places.channels + colours.channels}
	var locating := places.settings(0, places.rows, 0).merged(pitch, true)
	run.executor.run_step(_step(task, "locate", records, locating, sight))
	var sampling := colours.settings(0, places.rows, 4 * places.channels).merged(pitch, true)
	var span: Vector2 = sight.output_range
	sampling.merge({"gain": Vector4.ONE * (span.y - span.x), "shift": Vector4.ONE * span.x})
	return _refresh.bind(task, _step(task, "sample", records, sampling, sight))


func _refresh(executor: Executor, task: Task, step: PictureStep) -> void:
	if _has_seen(task, [step]):
		executor.run_step(step)


func _look(task: Task, handle: int, sight: Dictionary) -> Dictionary:
	var holder := _held(task, handle)
	var lens := _lens(task, holder, sight)
	if not lens:
		return {}
	var model := holder.model
	var width := Floats.count(_plans(task, model).facts.output_shape)
	var outputs: Variant = await _read_passes(
		task, lens, lens.executor.facts.outputs.y, width, true
	)
	return _checked(task, model, outputs, lens.picture.rows) if outputs != null else {}


func _read_passes(task: Task, lens: Lens, offset: int, width: int, predicts: bool) -> Variant:
	var executor := lens.executor
	var readings: Array[Reading] = []
	for turn in lens.feeds.size():
		executor.run_step(lens.feeds[turn])
		if predicts:
			executor.run("predict")
		var size := 4 * width * lens.rows_in(turn)
		readings.append(executor.read([[executor.facts.buffer, offset, size]]))
	var values: Variant = await _gather(task, _player.renderer, readings)
	return values if _has_seen(task, lens.feeds) else null


func _lens(task: Task, holder: Holder, sight: Dictionary) -> Lens:
	var model := holder.model if holder else null
	var baked := _plans(task, model) if holder else null
	if not (baked and _built_in(task)):
		return null
	var picture := Picture.new(baked.facts.input_shape, sight.resolution)
	if not ((picture.has_colours() or picture.has_positions()) and picture.size != Vector2i.ZERO):
		var message := "The model takes %s, which is no picture. Give it %s, or [2] for positions."
		return task.fail(message % [_shapes(baked)[0], SHAPES])
	if not _is_sound(task, sight, picture.has_colours()):
		return null
	var executor := _predictor(task, holder, model, "predict", picture.rows, "vision")
	if not executor:
		return null
	executor.pacer.budget_ms = sight.budget_ms
	var key := [executor, sight.merged({"texture": null, "budget_ms": 0}, true)]
	var lens: Lens = holder.loaded(false).get("lens")
	if not lens or lens.key != key:
		lens = _new_lens(task, executor, picture, sight)
		lens.key = key
		holder.loaded(false).lens = lens
	return lens


func _new_lens(task: Task, executor: Executor, picture: Picture, sight: Dictionary) -> Lens:
	var lens := Lens.new()
	lens.executor = executor
	lens.picture = picture
	var facts := executor.facts
	var gain: Vector3 = Vector3.ONE / sight.deviation
	var shift: Vector3 = -sight.mean * gain
	var kernel := "sample" if picture.has_colours() else "locate"
	for first in range(0, picture.rows, facts.rows):
		var settings := picture.settings(first, lens.rows_in(lens.feeds.size()), facts.variables.x)
		settings.gain = Vector4(gain.x, gain.y, gain.z, 1.0)
		settings.shift = Vector4(shift.x, shift.y, shift.z, 0.0)
		lens.feeds.append(_step(task, kernel, executor.buffer(facts.buffer), settings, sight))
	return lens


func _add_canvas(task: Task, holder: Holder, lens: Lens, sight: Dictionary) -> bool:
	var baked := _plans(task, holder.model)
	var picture := Picture.new(baked.facts.output_shape, sight.resolution)
	if not (
		picture.has_colours() and picture.has_sound_size() and picture.rows == lens.picture.rows
	):
		task.fail(CANNOT_DRAW % (_shapes(baked) + [SHAPES]))
		return false
	lens.canvas = holder.loaded(false).get("canvas")
	if not lens.canvas or lens.canvas.size != picture.size:
		lens.canvas = Canvas.new(_player.renderer, picture.size)
		holder.loaded(false).canvas = lens.canvas
	var facts := lens.executor.facts
	var gain: Vector4 = Vector4.ONE / (sight.output_range.y - sight.output_range.x)
	for turn in lens.feeds.size():
		var settings := picture.settings(turn * facts.rows, lens.rows_in(turn), facts.outputs.y)
		settings.merge({"gain": gain, "shift": -gain * sight.output_range.x})
		lens.draws.append(_step(task, "paint", lens.executor.buffer(facts.buffer), settings, sight))
		lens.draws[-1].draw_into(lens.canvas)
	return true


func _step(
	task: Task, kernel: String, buffer: RID, settings: Dictionary, sight: Dictionary
) -> PictureStep:
	settings.merge({"is_linear": int(sight.is_linear), "is_reversed": int(sight.is_reversed)})
	var step := PictureStep.new(_player.renderer, _built_in(task), kernel, buffer, settings)
	if kernel == "sample":
		step.read_from(_player.renderer, sight.source, sight.region)
	return step


func _is_sound(task: Task, sight: Dictionary, needs_source: bool) -> bool:
	if needs_source and not sight.source.is_valid():
		task.fail(MISSED if sight.texture else "It has nothing to look at. Set source or viewport.")
		return false
	var span: Vector2 = sight.output_range
	var is_sized := Picture.new([1], sight.resolution).has_sound_size()
	var can_divide: bool = sight.deviation.is_finite() and sight.deviation.inverse().is_finite()
	return (
		_require(task, is_sized, "resolution", sight.resolution, "1 to %d" % Picture.LONGEST_SIDE)
		and _require(task, sight.mean.is_finite(), "mean", sight.mean, "finite numbers")
		and _require(task, can_divide, "deviation", sight.deviation, "finite numbers other than 0")
		and _require(
			task, span.is_finite() and span.x != span.y, "output_range", span, "two numbers"
		)
		and _is_amount(task, "gpu_budget_ms", sight.budget_ms)
	)


func _has_seen(task: Task, steps: Array[PictureStep]) -> bool:
	if steps.any(func(step: PictureStep) -> bool: return step.has_missed):
		task.fail(MISSED)
	return not task.has_failed()


static func _shapes(baked: Baked) -> Array:
	return [PackedInt32Array(baked.facts.input_shape), PackedInt32Array(baked.facts.output_shape)]
