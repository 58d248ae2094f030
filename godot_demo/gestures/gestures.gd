extends Control
## Learns the player's own spell gestures from five examples of each, and remembers them.

signal cast(spell: String)

const Slate := preload("slate.gd")
const SpellCard := preload("spell_card.gd")
const Strokes := preload("strokes.gd")

const EXAMPLES := 5
# Each example is also learned a little tilted, which stands in for many more of them.
const TILTS: Array[float] = [-0.25, 0.0, 0.25]
const SURE_ENOUGH := 0.7
const DATASET_FILE := "user://spells.kpdata"
const MODEL_FILE := "user://spells.kpmodel"

var _dataset := KomputeDataset.new()
var _cards: Dictionary[String, SpellCard] = {}
# The spell that the next stroke is an example of. With none, it is cast.
var _lesson := ""

@onready var _network: KomputeNetwork = $Network
@onready var _blank: KomputeModel = _network.model.duplicate()
@onready var _slate: Slate = %Slate


func _ready() -> void:
	for spell: String in Strokes.COLOURS:
		var card := SpellCard.new()
		card.spell = spell
		card.wanted = EXAMPLES
		card.pressed.connect(_teach.bind(spell))
		%Spells.add_child(card)
		_cards[spell] = card
	_network.model = _blank.duplicate()
	if FileAccess.file_exists(DATASET_FILE):
		_dataset.load_file(DATASET_FILE)
	_teach(_next_lesson())
	if _lesson.is_empty():
		if FileAccess.file_exists(MODEL_FILE) and _network.model.load_file(MODEL_FILE) == OK:
			_say("Cast a spell", "The game remembers how you draw them.")
		else:
			_train()
	_network.prepare_async()


func _examples_of(spell: String) -> int:
	return roundi(float(_dataset.count_label(spell)) / TILTS.size())


func _next_lesson() -> String:
	for spell in _cards:
		if _examples_of(spell) < EXAMPLES:
			return spell
	return ""


func _teach(spell: String) -> void:
	_lesson = spell
	for card: SpellCard in _cards.values():
		card.examples = _examples_of(card.spell)
		card.is_chosen = card.spell == spell
		card.chance = 0.0
	_slate.suggest(Strokes.suggestion(spell) if spell else PackedVector2Array())
	if spell:
		var left := maxi(EXAMPLES - _examples_of(spell), 1)
		var hint := "%d to go. Start at the large dot, or make up a shape of your own." % left
		_say("Draw " + spell, hint, Strokes.COLOURS[spell])


func _remember(stroke: PackedVector2Array) -> void:
	for tilt in TILTS:
		_dataset.add(Strokes.features(Transform2D(tilt, Vector2.ZERO) * stroke), _lesson)
	_dataset.save_file(DATASET_FILE)
	_slate.burn(Strokes.COLOURS[_lesson])
	_teach(_next_lesson())
	if _lesson.is_empty():
		_train()


func _train() -> void:
	_say("Learning…", "A small neural network is studying your strokes.")
	_network.model = _blank.duplicate()
	# If the game ends first, the next start trains instead of loading what is out of date.
	DirAccess.remove_absolute(MODEL_FILE)
	_network.train(_dataset)


func _recognise(stroke: PackedVector2Array) -> void:
	var chances: PackedFloat32Array = await _network.predict_proba_async(Strokes.features(stroke))
	var labels := _network.get_labels()
	if _lesson or chances.size() != labels.size():
		return
	_say("It fizzles", "Try again, or pick the spell on the right to add an example.")
	for index in labels.size():
		var spell := labels[index]
		_cards[spell].chance = chances[index]
		if chances[index] >= SURE_ENOUGH:
			_say(
				spell + "!",
				"Wrong? Pick a spell on the right to add an example.",
				Strokes.COLOURS[spell]
			)
			_slate.burn(Strokes.COLOURS[spell])
			cast.emit(spell)


func _say(headline: String, hint: String, colour := Color.WHITE) -> void:
	%Headline.text = headline
	%Headline.self_modulate = colour
	%Hint.text = hint


func _on_slate_drawn(stroke: PackedVector2Array) -> void:
	if _lesson:
		_remember(stroke)
	elif not _network.is_training():
		_recognise(stroke)


func _on_network_trained() -> void:
	_network.save_model(MODEL_FILE)
	%Status.text = _network.get_device_reason()
	if _lesson.is_empty():
		_say("Cast a spell", "Draw any of the four, at any size.")


func _on_network_failed(message: String) -> void:
	%Status.text = message


func _on_forget_pressed() -> void:
	_dataset.clear()
	for path: String in [DATASET_FILE, MODEL_FILE]:
		DirAccess.remove_absolute(path)
	%Plot.clear()
	_teach(_next_lesson())
