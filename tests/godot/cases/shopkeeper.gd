extends "case.gd"
## The shopkeeper demo, as a player meets it. test_demo.py gives the project its model.

const SCENE := "res://godot_demo/shopkeeper/shopkeeper.tscn"

var shop: Control


func test_without_the_model():
	open()
	await frames(2)
	check("tools/dev.py fetch-model" in shop.get_node("%Talk").get_parsed_text(), "she says so")
	check(not shop.get_node("%Sentence").editable, "she does not listen")


func test_teaching():
	var given: Dictionary = JSON.parse_string(FileAccess.get_file_as_string("res://wordings.json"))
	open()
	await shop.listening
	for intent in given.lessons:
		shop.get_node("%NewIntent").text = intent
		shop.get_node("%Teach").pressed.emit()
		for sentence in given.lessons[intent]:
			await say(sentence)
	var scores := {"taught": [], "known": []}
	for intent in given.wordings:
		for sentence in given.wordings[intent]:
			var found := await say(sentence)
			scores["taught" if intent in given.lessons else "known"].append(found == intent)
			if found != intent:
				print("%s: %s, not %s" % [sentence, found, intent])
	for kind in scores:
		print("Right of the %s: %d of %d" % [kind, scores[kind].count(true), scores[kind].size()])
		check(scores[kind].count(true) >= 0.6 * scores[kind].size(), kind)

	shop.free()
	open()
	await shop.listening
	check_equal(await say("Could I have a bed for tonight?"), "Rent a room")
	await frames(1)
	shop.get_node("%Forget").pressed.emit()
	await shop.listening
	check(await say("Could I have a bed for tonight?") != "Rent a room", "she has forgotten")


func open():
	shop = load(SCENE).instantiate()
	add_child(shop)


func say(sentence: String) -> String:
	shop.get_node("%Sentence").text_submitted.emit(sentence)
	await shop.listening
	await frames(1)
	return shop.understood
