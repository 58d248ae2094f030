extends "case.gd"
## Answers the questions of test_tokenizer.py, which knows what is right.

const Tokenizer := preload("res://addons/kompute/nodes/tokenizer.gd")
const Unicode := preload("res://addons/kompute/tokenizer/unicode.gd")
const FILE := "res://tokenizer.json"


func test_encoding():
	var answers := []
	for question in questions():
		var tokenizer := loaded(question.path)
		var answer := {"size": tokenizer.get_vocabulary_size(), "ids": [], "texts": []}
		for codes in question.texts:
			answer.ids.append(tokenizer.encode(Unicode.text_of(codes)))
		for ids in question.lists:
			var both := [tokenizer.decode(ids), tokenizer.decode(ids, false)]
			answer.texts.append(both.map(Unicode.codes_of))
		answers.append(answer)
	reply(answers)


## A small vocabulary makes most characters unknown, so this looks at the words themselves.
func test_words():
	var question: Dictionary = questions()
	var pipeline: RefCounted = loaded(question.path)._held().pipeline().value
	var answers := []
	for codes in question.texts:
		var text: String = pipeline._normalizer.normalize(Unicode.text_of(codes))
		answers.append(pipeline._pre_tokenizer.split(text))
	reply(answers)


func test_refusing():
	var messages := []
	for path in questions():
		var found := Tokenizer._read(path)
		check(found.failed, path)
		messages.append(found.error)
	reply(messages)


func test_damage():
	var question: Dictionary = questions()
	var messages := []
	for path in question.paths:
		var found := Tokenizer._read(path)
		messages.append(found.error)
		if not found.failed:
			var pipeline: RefCounted = found.value.pipeline().value
			var ids: PackedInt32Array = pipeline.with_template(pipeline.encode(question.text))
			check(Array(ids).all(func(id): return id >= 0 and id < pipeline.size), path)
			pipeline.decode(ids, true)
	reply(messages)


func test_resource(listed: String):
	var ids := PackedInt32Array(JSON.parse_string(listed))
	var tokenizer := Tokenizer.new()
	expect("The tokenizer is empty. Give it a tokenizer.json with load_file().")
	check_equal(tokenizer.encode("Hello"), PackedInt32Array())
	tokenizer.file = FILE
	check_equal(tokenizer.encode("Hello, world!"), ids)
	check_equal(tokenizer.encode("Hello, world!", false), ids.slice(1, -1))
	check_equal([tokenizer.get_token_id("[CLS]"), tokenizer.get_token_id("[NO]")], [ids[0], -1])

	expect(Tokenizer._read("res://project.godot").error)
	check_equal(tokenizer.load_file("res://project.godot"), ERR_FILE_UNRECOGNIZED)
	check_equal(tokenizer.file, FILE)
	var cure := "Use the tokenizer that came with the model."
	var highest := tokenizer.get_vocabulary_size() - 1
	expect("The id -1 is not in the vocabulary, which has ids from 0 to %d. %s" % [highest, cure])
	check_equal(tokenizer.decode([5, -1]), "")

	set_meta("tokenizer", tokenizer)
	var holder := Node.new()
	holder.set_meta("tokenizer", tokenizer)
	var scene := PackedScene.new()
	scene.pack(holder)
	holder.free()
	DirAccess.remove_absolute(FILE)
	for path in ["user://scene.tscn", "user://scene.scn"]:
		ResourceSaver.save(scene, path)
		holder = load(path).instantiate()
		check_copy(holder.get_meta("tokenizer"), ids)
		holder.free()
	check_copy(tokenizer.duplicate(), ids)


## The copy has not been used yet, so the threads also race to read it.
func check_copy(copy: Tokenizer, ids: PackedInt32Array):
	check(copy != get_meta("tokenizer"), "it is a copy")
	check_equal(copy.file, FILE)
	var threads := [Thread.new(), Thread.new(), Thread.new()]
	for thread in threads:
		thread.start(func(): return range(50).map(func(_turn): return copy.encode("Hello, world!")))
	for thread in threads:
		check_equal(thread.wait_to_finish().count(ids), 50)


func expect(message: String):
	print("EXPECTED KomputeTokenizer: ", message)


func loaded(path: String) -> Tokenizer:
	var tokenizer := Tokenizer.new()
	check_equal(tokenizer.load_file(path), OK)
	return tokenizer


func questions() -> Variant:
	return JSON.parse_string(FileAccess.get_file_as_string("res://questions.json"))


func reply(answers: Array):
	var text: String = load("res://addons/kompute/files/json.gd").stringify(answers)
	FileAccess.open("res://answers.json", FileAccess.WRITE).store_string(text)
