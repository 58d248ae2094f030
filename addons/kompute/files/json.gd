@tool
extends RefCounted
## JSON that may come from anyone. Any thread may use it.

## Much deeper, and Godot's own functions overflow their stacks.
const DEEPEST := 32
## A pattern for any whole number of 0 or more that JSON holds exactly.
const COUNT := [0, 1 << 53]


## Null if [param text] is not JSON, or is nested too deeply. That is not logged.
static func parse(text: String) -> Variant:
	var json := JSON.new()
	if json.parse(text) != OK:
		return null
	var level := [[json.data]]
	for depth in DEEPEST:
		var below := []
		for holder: Variant in level:
			for item: Variant in holder.values() if holder is Dictionary else holder:
				if typeof(item) >= TYPE_DICTIONARY:
					below.append(item)
		if below.is_empty():
			return json.data
		level = below
	return null


## Unlike [method JSON.stringify], it escapes every control character as JSON requires.
static func stringify(value: Variant) -> String:
	var text := JSON.stringify(value, "", false, true)
	text = RegEx.create_from_string(r"(?<!\\)((?:\\\\)*)\\v").sub(text, "$1\u000b", true)
	for code in range(1, 32):
		text = text.replace(char(code), "\\u%04x" % code)
	return text


## Whether parsed JSON has the form of a pattern, which is one of these:
## [br]- A [enum Variant.Type].
## [br]- An array of two integers, for a whole number from the first to the second.
## [br]- An array of one pattern, which each item must fit.
## [br]- A dictionary with a pattern for each key that must be there. "*" stands for all keys.
static func fits(value: Variant, pattern: Variant) -> bool:
	if pattern is int:
		return typeof(value) == pattern
	if pattern is Array and pattern.size() == 2:
		return value is float and value == floorf(clampf(value, pattern[0], pattern[1]))
	if pattern is Array:
		return value is Array and value.all(fits.bind(pattern[0]))
	if value is not Dictionary:
		return false
	for key: String in pattern:
		if not fits(value.values() if key == "*" else [value.get(key)], [pattern[key]]):
			return false
	return true


## Godot reads every number as a float, and would write a shape back as such.
static func with_integers(value: Variant) -> Variant:
	if value is Array:
		return value.map(with_integers)
	if value is Dictionary:
		var copy := {}
		for key: Variant in value:
			copy[str(key)] = with_integers(value[key])
		return copy
	return int(value) if value is float and value == float(int(value)) else value
