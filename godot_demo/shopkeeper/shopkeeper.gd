extends Control
## A shopkeeper who tells what a sentence means, and learns a new intent from three examples.
##
## A pretrained model turns each sentence into a vector, and logistic regression classifies those.

## She has answered a sentence, or has learned, and is listening again.
signal listening

const IntentCard := preload("intent_card.gd")
const Intents := preload("intents.gd")

const MODEL := "res://godot_demo/shopkeeper/minilm/model_quantized.onnx"
const TOKENIZER := "res://godot_demo/shopkeeper/minilm/tokenizer.json"
const SAVE_FILE := "user://shopkeeper.cfg"
const EXAMPLES := 3
const SURE_ENOUGH := 0.4

## What she took the latest sentence to mean.
var understood := ""

# The player's own sentences, by intent.
var _taught := ConfigFile.new()
var _vectors: Dictionary[String, PackedFloat32Array] = {}
var _cards: Dictionary[String, IntentCard] = {}
# The intent that the next sentence is an example of. With none, she answers it.
var _lesson := ""

@onready var _text: KomputeText = $Text
@onready var _classifier: KomputeLogisticRegression = $Classifier


func _ready() -> void:
	if FileAccess.file_exists(SAVE_FILE):
		_taught.load(SAVE_FILE)
	_show_cards()
	_set_listening(false)
	if not FileAccess.file_exists(TOKENIZER):
		_say("My language model is missing. Run [b]python tools/dev.py fetch-model[/b] to get it.")
		return
	%Status.text = "Loading the language model…"
	if await _text.load_tokenizer_async(TOKENIZER) and await _text.load_model_async(MODEL):
		await _learn("Welcome! Ask for something in your own words, or teach me a new intent.")


func _sentences_of(intent: String) -> Array:
	return Intents.SENTENCES.get(intent, []) + _taught.get_value("sentences", intent, [])


func _intents() -> Array:
	var has_own := _taught.has_section("sentences")
	var own := _taught.get_section_keys("sentences") if has_own else PackedStringArray()
	var names := Intents.SENTENCES.keys()
	for intent: String in Array(own) + [_lesson]:
		if intent and intent not in names:
			names.append(intent)
	return names


func _learn(remark: String) -> void:
	var sentences := []
	var labels := []
	for intent: String in _intents():
		for sentence: String in _sentences_of(intent):
			sentences.append(sentence)
			labels.append(intent)
	if await _embed(sentences):
		var rows := sentences.map(func(it: String) -> PackedFloat32Array: return _vectors[it])
		_classifier.train(rows, labels)
		if await _classifier.finished:
			%Status.text = "She has learned from %d sentences." % sentences.size()
			_say(remark)
	_set_listening(true)


# Makes sure that each sentence has its vector.
func _embed(sentences: Array) -> bool:
	var fresh := sentences.filter(func(sentence: String) -> bool: return sentence not in _vectors)
	var rows: PackedFloat32Array = await _text.embed_async(fresh)
	for index: int in fresh.size() if rows else 0:
		@warning_ignore("integer_division")
		var width := rows.size() / fresh.size()
		_vectors[fresh[index]] = rows.slice(index * width, (index + 1) * width)
	return _vectors.has_all(sentences)


func _answer(sentence: String) -> void:
	var chances: PackedFloat32Array = await _classifier.predict_proba_async([_vectors[sentence]])
	var intents: PackedStringArray = _classifier.get_classes()
	understood = Intents.OTHER
	var best := SURE_ENOUGH
	for index in chances.size():
		_cards[intents[index]].chance = chances[index]
		_cards[intents[index]].queue_redraw()
		if chances[index] >= best:
			best = chances[index]
			understood = intents[index]
	_say(Intents.ANSWERS.get(understood, "Ah, “%s”. You taught me that!" % _plain(understood)))
	_set_listening(true)


func _remember(sentence: String) -> void:
	_taught.set_value(
		"sentences", _lesson, _taught.get_value("sentences", _lesson, []) + [sentence]
	)
	_taught.save(SAVE_FILE)
	var left := EXAMPLES - _sentences_of(_lesson).size()
	_lesson = _lesson if left > 0 else ""
	_show_cards()
	if left > 0:
		_say("Good. Give me %s." % ("one more way" if left == 1 else "%d more ways" % left))
		_set_listening(true)
	else:
		_learn("I have it. Now try me with other words.")


func _teach(intent: String) -> void:
	if intent.strip_edges() and %Sentence.editable:
		_lesson = intent.strip_edges()
		%NewIntent.clear()
		%Sentence.grab_focus()
		_show_cards()
		_say("How would you say “%s”?" % _plain(_lesson))


func _show_cards() -> void:
	for card: IntentCard in _cards.values():
		card.queue_free()
	_cards.clear()
	for intent: String in _intents():
		var card := IntentCard.new()
		card.intent = intent
		card.examples = _sentences_of(intent).size()
		card.is_chosen = intent == _lesson
		card.pressed.connect(_teach.bind(intent))
		%Intents.add_child(card)
		_cards[intent] = card


func _set_listening(is_listening: bool) -> void:
	%Sentence.editable = is_listening
	%Teach.disabled = not is_listening
	%Forget.disabled = not is_listening
	if is_listening:
		%Sentence.edit()
		listening.emit()


func _say(words: String) -> void:
	%Talk.append_text("[p][color=#ffc254]%s[/color][/p]" % words)
	%Stall.nod()


static func _plain(typed: String) -> String:
	return typed.replace("[", "[lb]")


func _on_sentence_submitted(typed: String) -> void:
	var sentence := typed.strip_edges()
	if sentence.is_empty():
		return
	%Sentence.clear()
	%Talk.append_text("[p align=right]%s[/p]" % _plain(sentence))
	_set_listening(false)
	if not await _embed([sentence]):
		_set_listening(true)
	elif _lesson:
		_remember(sentence)
	else:
		_answer(sentence)


func _on_teach_pressed() -> void:
	_teach(%NewIntent.text if %NewIntent.text else "Rent a room")


func _on_forget_pressed() -> void:
	_taught.clear()
	DirAccess.remove_absolute(SAVE_FILE)
	_lesson = ""
	_show_cards()
	_set_listening(false)
	_learn("I have forgotten all that you taught me.")


func _on_failed(message: String) -> void:
	%Status.text = message
