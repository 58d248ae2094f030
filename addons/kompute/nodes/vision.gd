@tool
@icon("../icons/vision.svg")
class_name KomputeVision
extends "network.gd"
## A [KomputeNetwork] that takes its input from a texture or a viewport, and can draw its output.
##
## [codeblock]
## vision.model = load("res://classifier.onnx")
## vision.viewport = $Camera
## print(await vision.look_classes_async())
## [/codeblock]
## It looks and draws on the renderer's own device, so no pixel crosses to the CPU for that. It
## needs no Python, and [code]"auto"[/code] starts none. The model's input shape decides what it is
## given:
## [br]- [code][channels, height, width][/code], [code][height, width, channels][/code] or
## [code][height, width][/code]: the whole picture, resized. There are 1, 3 or 4 channels.
## [br]- [code][channels][/code]: the colour of each pixel at [member resolution].
## [br]- [code][2][/code]: the position of each such pixel, from -1 to 1.

## How colours are written as numbers.
enum ColorSpace {
	SRGB,  ## As in an image file, which is what most trained models expect.
	LINEAR,  ## In proportion to light.
}
## The order of the first three channels. Alpha is always the fourth.
enum ChannelOrder { RGB, BGR }

## What to look at. Set either this or [member viewport].
@export var source: Texture2D:
	set(value):
		source = value
		update_configuration_warnings()
## The viewport whose latest frame to look at.
@export var viewport: Viewport:
	set(value):
		viewport = value
		update_configuration_warnings()
## The size of the picture, for a model that takes one pixel at a time.
@export_custom(PROPERTY_HINT_NONE, "suffix:px") var resolution := Vector2i(128, 128)
## Whether [method update_texture_async] is called for you, as often as the device keeps up.
@export var updates_texture := false

@export_group("Colours")
## The colour space of the model's input and output. The source is converted to it.
@export var color_space := ColorSpace.SRGB
## The order of the channels in the model's input and output.
@export var channel_order := ChannelOrder.RGB
## The model gets [code](colour - mean) / deviation[/code], where colours run from 0 to 1. Both are
## in the order of its channels. Alpha is left as it is.
@export var mean := Vector3.ZERO
## See [member mean]. For a model that takes 0 to 255, make it 1 / 255.
@export var deviation := Vector3.ONE
## The outputs that are drawn as black and as white.
@export var output_range := Vector2(0, 1)

var _texture: Texture2DRD


func _validate_property(property: Dictionary) -> void:
	if property.name == "device":
		property.hint_string = "auto,renderer"


# Not _process, which a script that extends this one would replace.
func _notification(what: int) -> void:
	if what == NOTIFICATION_READY:
		set_process_internal(not Engine.is_editor_hint())
	elif what == NOTIFICATION_INTERNAL_PROCESS and updates_texture and _prefetch():
		_host().keep_updating()


func _get_configuration_warnings() -> PackedStringArray:
	var found := super()
	if source and viewport:
		found.append("Set either Source or Viewport, not both.")
	if ProjectSettings.get_setting("rendering/renderer/rendering_method") == "gl_compatibility":
		found.append("It needs the Forward+ or the Mobile renderer.")
	return found


## The model's outputs for the picture, as a [PackedFloat32Array]. Await the result, which comes a
## few frames later and is empty on failure.
func look_async() -> Signal:
	return _linked().ask(&"look", ["predict"])


## Like [method predict_classes], for the picture. Await the result.
func look_classes_async() -> Signal:
	return _linked().ask(&"look", ["classes"])


## Like [method predict_proba], for the picture. Await the result.
func look_proba_async() -> Signal:
	return _linked().ask(&"look", ["probabilities"])


## What the model would be given, resized and normalised, as a row for a [KomputeDataset]. Await the
## result.
func capture_async() -> Signal:
	return _linked().ask(&"capture")


## Runs the model and draws its output into [method get_texture]. Await whether it did.
func update_texture_async() -> Signal:
	return _linked().ask(&"draw", [get_texture()])


## Where the model's output is drawn, in 8-bit sRGB. It is always the same object, and is empty
## until the first update.
func get_texture() -> Texture2DRD:
	if not _texture:
		_texture = Texture2DRD.new()
	return _texture


## Starts training a model of two inputs to give the colour of each position of the picture, and
## returns at once. The picture may go on changing. An epoch takes each pixel at
## [member resolution] once. [member normalize] and validation do not apply.
func learn_to_paint() -> void:
	_linked().train(&"learn_to_paint")


func _family() -> String:
	return "vision"
