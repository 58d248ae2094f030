@tool
extends RefCounted
## One object of a [code]tokenizer.json[/code], which may come from anyone.
##
## A field that is missing or of the wrong type gives a harmless value and notes the problem, so
## that a reader can go from top to bottom. A file's sections share one list of problems.

const Section := preload("section.gd")
const Result := preload("../values/result.gd")
## Ids are below this, so that two fit in one number.
const MOST_IDS := 1 << 22

## What messages call it, such as "normalizer".
var name: String

var _fields: Dictionary
var _problems: Array[Result]


func _init(called: String, fields: Dictionary, problems: Array[Result]) -> void:
	name = called
	_fields = fields
	_problems = problems


static func is_id(value: Variant) -> bool:
	return value is float and value == floorf(clampf(value, 0, MOST_IDS - 1))


## Text from the file, made fit for a message.
static func quoted(value: Variant) -> String:
	return '"%s"' % str(value).left(60).strip_escapes()


func has(key: String) -> bool:
	return _fields.get(key) != null


func has_problem() -> bool:
	return not _problems.is_empty()


func kind() -> String:
	return text("type")


## Like the others, it requires the field unless it is given a [param usual] value.
func text(key: String, usual: Variant = null) -> String:
	return _field(key, TYPE_STRING, usual)


func flag(key: String, usual: Variant = null) -> bool:
	return _field(key, TYPE_BOOL, usual)


func number(key: String, usual: Variant = null) -> float:
	return _field(key, TYPE_FLOAT, usual)


func list(key: String, usual: Variant = null) -> Array:
	return _field(key, TYPE_ARRAY, usual)


func table(key: String) -> Dictionary:
	return _field(key, TYPE_DICTIONARY, null)


func section(key: String) -> Section:
	return Section.new(key, table(key), _problems)


## The objects in a list.
func sections(key: String, usual: Variant = null) -> Array[Section]:
	var found: Array[Section] = []
	for item: Variant in list(key, usual):
		if item is Dictionary:
			found.append(Section.new(key, item, _problems))
		else:
			damaged("%s has %s in place of an object" % [key, quoted(item)])
	return found


## The object under [param key] as a list of steps, which is empty where the file has none. A
## Sequence gives the steps that it lists under [param members].
func steps(key: String, members: String) -> Array[Section]:
	var found: Array[Section] = []
	if has(key):
		section(key)._add_steps(key, members, found)
	return found


func damaged(cause: String) -> void:
	_problems.append(Result.failure("is damaged: %s. Download it again." % cause, ERR_FILE_CORRUPT))


## Notes that the file is sound, but needs [param what]. [param instead] is what would do.
func refuse(what: String, instead: String) -> void:
	var message := "has %s, which is not supported. Use a tokenizer with %s." % [what, instead]
	_problems.append(Result.failure(message, ERR_FILE_UNRECOGNIZED))


func refuse_kind(instead: String) -> void:
	refuse("the %s %s" % [name, quoted(kind())], instead)


func _add_steps(called: String, members: String, found: Array[Section]) -> void:
	name = called
	if kind() != "Sequence":
		found.append(self)
		return
	for member in sections(members):
		member._add_steps(called, members, found)


func _field(key: String, type: Variant.Type, usual: Variant) -> Variant:
	var value: Variant = _fields[key] if has(key) else usual
	if typeof(value) == type:
		return value
	var fault := "no" if value == null else "the wrong type of"
	damaged("its %s has %s %s" % [name, fault, quoted(key)])
	return type_convert(null, type)
