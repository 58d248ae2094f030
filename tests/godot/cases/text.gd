extends "case.gd"
## KomputeText, with the models and the right answers that test_text_node.py has made.

const Text := preload("res://addons/kompute/nodes/text.gd")
const StopFilter := preload("res://addons/kompute/host/text/stop_filter.gd")

var wanted: Dictionary = JSON.parse_string(FileAccess.get_file_as_string("res://wanted.json"))
var device := "cpu"
var text: Text
var pieces := []


func test_everything(wanted_device: String):
	device = wanted_device
	for part in [embedding, writing, sampling, stopping, characters, interrupting, mistakes]:
		print("PART ", part.get_method())
		await part.call()


func test_on_a_gpu(wanted_device: String):
	device = wanted_device
	for part in [embedding, writing, sampling, budget]:
		print("PART ", part.get_method())
		await part.call()


## This model has the fewest plans to compile.
func test_briefly(wanted_device: String):
	device = wanted_device
	await open("short", "decoder")
	wanted.prompt = "Hello"
	text.max_tokens = 4
	check_equal(await written(), wanted.after_hello)


func test_baking(name: String, impossible: String):
	var file: RefCounted = load("res://addons/kompute/files/model_file.gd").from_content(
		FileAccess.get_file_as_bytes("res://%s.kpmodel" % name), ["network"]
	)
	var baker: RefCounted = load("res://addons/kompute/editor/baker.gd").new()
	var plans: RefCounted = baker.library.find(baker.Request.text(file.value.architecture, ""))
	check_equal(plans.value.problems.keys(), [impossible])


func test_published():
	device = "renderer"
	await open("decoder")
	text.gpu_budget_ms = 1000.0
	text.max_tokens = 32
	check_equal(await written(), "".join(wanted.tokens))
	check_equal(text.get_stop_reason(), "max_tokens")
	print(text.get_generated_text())


func test_published_embedding():
	device = "renderer"
	await embedding()


func embedding():
	await open("encoder")
	check(await text.prepare_async(), "it prepares")
	var vectors: PackedFloat32Array = await text.embed_async(wanted.texts)
	check_equal(vectors.size(), wanted.vectors.size())
	var errors := range(vectors.size()).map(func(at): return absf(vectors[at] - wanted.vectors[at]))
	check(errors.max() < 1e-4, errors.max())
	check_equal(await text.embed_async([]), PackedFloat32Array())


## The prompt takes two calls, and with the text it fills the model's 48 places.
func writing():
	await open("decoder")
	text.max_tokens = 5
	check_equal(await written(), "".join(wanted.tokens.slice(0, 5)))
	check_equal(text.get_stop_reason(), "max_tokens")
	text.max_tokens = 100
	check_equal(await written(), "".join(wanted.tokens))
	check_equal(text.get_stop_reason(), "max_length")


func sampling():
	text.max_tokens = 8
	text.temperature = 5.0
	var texts := []
	for seed in [1, 1, 2, -1, -1]:
		text.seed = seed
		texts.append(await written())
	check_equal(texts.map(texts.count), [2, 2, 1, 1, 1])
	text.top_k = 1
	check_equal(await written(), "".join(wanted.tokens.slice(0, 8)))


func budget():
	var taken := []
	for budget_ms in [1000.0, 0.1]:
		text.gpu_budget_ms = budget_ms
		var first := Engine.get_process_frames()
		await written()
		taken.append(Engine.get_process_frames() - first)
	check(taken[1] > taken[0] and taken[1] >= 8, taken)
	check(pieces.size() > 4, pieces)
	text.generate(wanted.prompt)
	await text.text_generated
	text.cancel()
	check_equal(await text.finished, false)
	text.generate(wanted.prompt)
	await text.text_generated
	print("The game ends in the middle of a text.")


func stopping():
	await open("decoder")
	var whole := "".join(wanted.tokens)
	# It begins in one token and ends in another.
	var stop := whole.substr("".join(wanted.tokens.slice(0, 4)).length() - 1, 3)
	text.stop_strings = ["", "never", stop]
	check_equal(await written(), whole.left(whole.find(stop)))
	check_equal(text.get_stop_reason(), "stop_string")
	text.stop_strings = [whole.right(2) + "!"]
	check_equal(await written(), whole)
	var filter := StopFilter.new(["aab", "\n\n"])
	check_equal(
		["xa", "a", "a", "c\n", "aa", "bz"].map(filter.add), ["x", "", "a", "aac", "\n", ""]
	)
	check(filter.has_stopped, "it stops")
	await open("ending", "decoder")
	check_equal([await written(), text.get_stop_reason()], ["", "end_token"])


## This model writes the two bytes of "é" in any order.
func characters():
	await open("bytes", "decoder")
	text.temperature = 50.0
	text.seed = 3
	var found := await written()
	check("é" in found and found.replace("é", "").replace("\ufffd", "").is_empty(), found)
	var before := ""
	for count in range(1, 12):
		text.max_tokens = count
		var longer := await written()
		check(longer.begins_with(before) and found.begins_with(longer), [before, longer])
		before = longer


func interrupting():
	await open("decoder")
	text.generate(wanted.prompt)
	check(text.is_generating(), "it has begun")
	text.cancel()
	check(not text.is_generating(), "it is cancelled")
	await text.finished
	await frames(2)
	check_equal([events, pieces, text.get_stop_reason()], [[false], [], ""])

	events.clear()
	text.generate("Another")
	check_equal(await written(), "".join(wanted.tokens))
	check_equal(events, [false, true])

	text.generate(wanted.prompt)
	text.model = text.model.duplicate()
	check_equal(await text.finished, false)

	text.generate(wanted.prompt)
	text.queue_free()
	check_equal(await text.finished, false)
	await frames(1)


func mistakes():
	await open("encoder")
	await check_no_vectors(["a", "a ".repeat(15)], "Text 1 has 17 tokens.*at most 16")
	await check_no_text("Hello", "no logits")
	await open("decoder")
	await check_no_vectors(["a"], "no embeddings")
	await check_no_text("", "prompt is empty")
	await check_no_text("~ ".repeat(50), "prompt has \\d+ tokens.*at most 48")
	for setting in [["temperature", NAN], ["max_tokens", 0], ["top_k", -1], ["gpu_budget_ms", 0]]:
		var usual: Variant = text.get(setting[0])
		text.set(setting[0], setting[1])
		await check_no_text("Hello", setting[0] + " is")
		text.set(setting[0], usual)
	check_equal(await text.load_tokenizer_async("res://wanted.json"), false)
	check_text_error("no .model. section")
	check_equal(await text.load_model_async("res://absent.kpmodel"), false)
	check_text_error("Check the path")
	check_equal(await written(), "".join(wanted.tokens))
	text.tokenizer = null
	await check_no_text("Hello", "no tokenizer")
	text.model = null
	await check_no_text("Hello", "no language model")
	for pair in [["encoder", "decoder"], ["larger", "decoder"]]:
		await open.callv(pair)
		check_equal(await text.prepare_async(), false)
		check_text_error("tokenizer has \\d+ tokens, but the model has")
	await open("layers", "encoder")
	await check_no_vectors(["a"], "made of layers")
	await open("broken", "decoder")
	await check_no_text("Hello", "not numbers")


func open(name: String, tokenizer := name):
	await frames(1)
	if is_instance_valid(text):
		text.free()
	text = Text.new()
	text.name = "Text"
	text.device = device
	text.temperature = 0.0
	text.gpu_budget_ms = 50.0
	events = []
	pieces = []
	text.text_generated.connect(func(piece): pieces.append(piece))
	text.finished.connect(func(ok): events.append(ok))
	add_child(text)
	check(await text.load_model_async("res://%s.kpmodel" % name), "the model loads")
	check(await text.load_tokenizer_async("res://%s_tokenizer.json" % tokenizer), "it loads")


func written() -> String:
	pieces.clear()
	text.generate(wanted.prompt)
	check(await text.finished, "it ends well")
	check_equal(text.get_generated_text(), "".join(pieces))
	check("" not in pieces and not text.is_generating(), pieces)
	return "".join(pieces)


func check_no_text(prompt: String, pattern: String):
	text.generate(prompt)
	check_equal(await text.finished, false)
	check_text_error(pattern)


func check_no_vectors(texts: Array, pattern: String):
	check_equal(await text.embed_async(texts), PackedFloat32Array())
	check_text_error(pattern)


func check_text_error(pattern: String):
	var message := text.get_last_error()
	print("EXPECTED ", message)
	check("/root/Case/Text: " in message, "'%s' does not name the node" % message)
	check(RegEx.create_from_string(pattern).search(message) != null, [message, pattern])
