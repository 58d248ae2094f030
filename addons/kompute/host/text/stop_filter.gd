@tool
extends RefCounted
## Passes text on up to the first stop string, and holds back what may be the start of one.

## Whether a stop string has come.
var has_stopped := false
## What has been held back. It is plain text after all, if no more comes.
var held := ""

var _stops := PackedStringArray()


func _init(stop_strings: PackedStringArray) -> void:
	for stop in stop_strings:
		if stop:
			_stops.append(stop)


## The text that is now known to come before any stop string.
func add(piece: String) -> String:
	var text := held + piece
	var end := text.length()
	for stop in _stops:
		if stop in text:
			has_stopped = true
			end = mini(end, text.find(stop))
	for stop: String in [] if has_stopped else _stops:
		for start in range(maxi(text.length() - stop.length() + 1, 0), end):
			if stop.begins_with(text.substr(start)):
				end = start
				break
	held = "" if has_stopped else text.substr(end)
	return text.left(end)
