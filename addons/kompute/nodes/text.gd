@tool
@icon("../icons/text.svg")
class_name KomputeText
extends "kompute_node.gd"
## Runs a language model: it turns sentences into vectors, or writes text.
##
## With an embedding model, sentences that mean much the same get vectors that point the same way:
## [codeblock]
## var vectors: PackedFloat32Array = await text.embed_async(["Any swords?", "I need a blade."])
## [/codeblock]
## With a model that generates, the text comes a piece at a time:
## [codeblock]
## text.text_generated.connect(func(piece): label.text += piece)
## text.generate("The innkeeper looked up and said")
## await text.finished
## [/codeblock]

## More of the text that [method generate] is writing. It is never empty, and has whole characters.
signal text_generated(piece: String)

const Model := preload("model.gd")
const Tokenizer := preload("tokenizer.gd")

## An imported ONNX file. Replacing it cancels generating.
@export var model: Model:
	set(value):
		_follow(model, value)
		model = value
## The tokenizer that came with the model. Replacing it cancels generating.
@export var tokenizer: Tokenizer:
	set(value):
		_follow(tokenizer, value)
		tokenizer = value
## Where the model runs, as [member KomputeLearner.device] explains.
@export_custom(PROPERTY_HINT_ENUM_SUGGESTION, "auto,cpu,vulkan,renderer") var device := "auto"
## The GPU time that it may take in each frame. It can be changed while the model runs.
@export_range(0.1, 16.0, 0.1, "or_greater", "suffix:ms") var gpu_budget_ms := 2.0:
	set(value):
		gpu_budget_ms = value
		if _has_host():
			_link.made.set_budget(value)

@export_group("Generating")
## The most tokens to write. A token is about three quarters of an English word.
@export_range(1, 1024, 1, "or_greater") var max_tokens := 64
## 0 always takes the likeliest token. More makes the text more varied, and less sensible.
@export_range(0.0, 2.0, 0.01, "or_greater") var temperature := 0.8
## Each token is drawn from this many of the likeliest. 0 allows all.
@export_range(0, 200, 1, "or_greater") var top_k := 40
## The text ends just before the first of these.
@export var stop_strings: PackedStringArray
## With one seed, prompt and device, the text is always the same. At -1 it differs each time.
@export_range(-1, 1000, 1, "or_greater", "hide_control") var seed := -1


func _get_configuration_warnings() -> PackedStringArray:
	return super() + _recipe().warnings(self)


## A vector of length 1 for each text, row after row, as a [PackedFloat32Array]. Await the result,
## which is empty on failure.
func embed_async(texts: PackedStringArray) -> Signal:
	return _linked().ask(&"embed", [texts])


## Starts to continue [param prompt] and returns at once, cancelling any text in progress.
## [signal text_generated] brings the new text, and [signal finished] follows.
func generate(prompt: String) -> void:
	_linked().train(&"generate", [prompt])


## Whether it is writing, and has not been cancelled.
func is_generating() -> bool:
	return _link != null and (_link.will_train or (_has_host() and _link.made.is_generating()))


## All that [signal text_generated] has brought since the latest [method generate].
func get_generated_text() -> String:
	return _link.made.generated_text() if _has_host() else ""


## Why the latest text ended: [code]"end_token"[/code], [code]"stop_string"[/code],
## [code]"max_tokens"[/code], or [code]"max_length"[/code] if the model has no room for more. It is
## empty unless that text has ended well.
func get_stop_reason() -> String:
	return _link.made.stop_reason() if _has_host() else ""


## Sets [member model] to a new one from an ONNX or [code].kpmodel[/code] file, off the main thread.
## Await the result, which is whether it succeeded. A failure changes nothing.
func load_model_async(path: String) -> Signal:
	return _linked().ask(&"load_model", [path])


## Like [method load_model_async], but sets [member tokenizer] from a [code]tokenizer.json[/code].
func load_tokenizer_async(path: String) -> Signal:
	return _linked().ask(&"load_tokenizer", [path])


## Reads the tokenizer and hands the model to its device, so that the first text does not wait for
## that. Await the result, which is whether they can be used.
func prepare_async() -> Signal:
	return _linked().ask(&"prepare")


func _family() -> String:
	return "text"


func _follow(earlier: Resource, later: Resource) -> void:
	if earlier == later:
		return
	if earlier:
		earlier.changed.disconnect(_on_resource_changed)
	if later:
		later.changed.connect(_on_resource_changed)
	_on_resource_changed()


func _on_resource_changed() -> void:
	_interrupt(&"forget")
	update_configuration_warnings()
