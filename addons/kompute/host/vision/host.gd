@tool
extends "../network/host.gd"
## The work behind [KomputeVision]: saying what to look at, and keeping its texture up to date.

const Checks := preload("../checks.gd")
const Sight := preload("../../executors/sight.gd")
const VisionModel := preload("model.gd")
const MOST_UPDATES := 2

var _updates := 0
# What is being painted, and whether its colours are on their way.
var _painted: Sight
var _is_sampling := false


func _init(node: Node) -> void:
	super(node)
	_open_model = VisionModel


## Runs a program on the picture: "predict", "probabilities" or "classes".
func look(call: Call, program: String) -> void:
	_see(call, _model_for(call.settings).look, [program], [], _nothing(program))


func capture(call: Call) -> void:
	_see(call, _model_for(call.settings).capture, [], [], PackedFloat32Array())


func draw(call: Call, shown: Texture2DRD) -> void:
	var drawn := []
	_see(call, _model_for(call.settings).draw, [], [drawn], false)
	call.on_ended = _on_drawn.bind(drawn, shown)


func keep_updating() -> void:
	if _updates < MOST_UPDATES:
		_updates += 1
		_node.update_texture_async().connect(_on_updated)


func learn_to_paint(call: Call) -> void:
	cancel()
	var model: VisionModel = _model_for(call.settings)
	var settings := _training_settings(call.settings)
	settings.merge(
		{"normalize": false, "validation_share": 0.0, "patience": 0, "class_weight": null}, true
	)
	var sight := _sight(call.settings)
	var source := (
		_given.bind(sight) if sight.failed else _sample.bind(model, sight.value, settings, _pace)
	)
	_begin(NetworkTraining.new(model, settings, source))
	_painted = sight.value


func _on_stopped() -> void:
	_painted = null
	super()


# The picture may go on changing, so it is sampled again whenever training has taken the last in.
func _on_progressed() -> void:
	if _painted and not (_is_sampling or training.is_behind()):
		_is_sampling = true
		var call := Call.new()
		var model: VisionModel = _model_for(_node)
		_start(call, model.pixels.bind(_painted, _copy_of(_node, _setting_names), _pace), null)
		call.on_ended = _on_sampled.bind(_painted)
	super()


func _on_sampled(call: Call, sight: Sight) -> void:
	_is_sampling = false
	if sight == _painted and call.result.failed:
		training.cancel(call.result.error)
	elif sight == _painted:
		training.add(call.result.value)


# `work` takes `before`, the sight, the settings, the pace and `after`.
func _see(call: Call, work: Callable, before: Array, after: Array, fallback: Variant) -> void:
	var sight := _sight(call.settings)
	var arguments := before + [sight.value, _copy_of(call.settings, _setting_names), _pace] + after
	_start(
		call, _given.bind(null, null, sight) if sight.failed else work.bindv(arguments), fallback
	)


# Gives a Sight.
func _sight(settings: Variant) -> Result:
	var has_viewport := is_instance_valid(settings.viewport)
	var problem := _problem_with(settings)
	if problem or (settings.source and has_viewport):
		return Result.failure(problem if problem else "Set either source or viewport, not both.")
	_pace.budget_ms = settings.gpu_budget_ms
	var texture: Texture2D = settings.viewport.get_texture() if has_viewport else settings.source
	var region := Rect2(Vector2.ZERO, texture.get_size() if texture else Vector2.ZERO)
	var is_part := texture is AtlasTexture
	while texture is AtlasTexture or texture is CanvasTexture:
		region.position += texture.region.position if texture is AtlasTexture else Vector2.ZERO
		region.size -= texture.margin.size if texture is AtlasTexture else Vector2.ZERO
		texture = texture.atlas if texture is AtlasTexture else texture.diffuse_texture
	var sight := Sight.new()
	sight.texture = texture
	sight.source = texture.get_rid() if texture else RID()
	sight.region = region if is_part else Rect2()
	sight.is_linear = settings.color_space == _node.ColorSpace.LINEAR
	sight.is_reversed = settings.channel_order == _node.ChannelOrder.BGR
	for name: String in ["resolution", "mean", "deviation", "output_range"]:
		sight.set(name, settings.get(name))
	return Result.of(sight)


func _on_drawn(call: Call, drawn: Array, shown: Texture2DRD) -> void:
	if not call.result.failed:
		drawn[0].show_in(shown)
	_on_call_ended(call)


func _on_updated(_ok: bool) -> void:
	_updates -= 1


static func _sample(
	_input: Port,
	_features: Features,
	model: VisionModel,
	sight: Sight,
	settings: Dictionary,
	pace: Pace
) -> Result:
	return model.pixels(sight, settings, pace)


static func _problem_with(settings: Variant) -> String:
	var size: Vector2i = settings.resolution
	var deviation: Vector3 = settings.deviation
	var span: Vector2 = settings.output_range
	var can_divide := deviation.is_finite() and deviation.inverse().is_finite()
	var problems: Array[String] = [
		Checks.unless(
			size == size.clampi(1, Sight.LONGEST_SIDE),
			"resolution",
			size,
			"1 to %d" % Sight.LONGEST_SIDE
		),
		Checks.unless(settings.mean.is_finite(), "mean", settings.mean, "finite numbers"),
		Checks.unless(can_divide, "deviation", deviation, "finite numbers other than 0"),
		Checks.unless(span.is_finite() and span.x != span.y, "output_range", span, "two numbers"),
		Checks.amount("gpu_budget_ms", settings.gpu_budget_ms),
	]
	return Checks.first(problems)
