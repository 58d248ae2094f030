@tool
extends RefCounted
## The record that a game, played from the editor, used a plan. An export bakes what is noted.
##
## It holds no learned weights, so it is small, and stays the same from one play to the next.

const Checks := preload("../../files/model_checks.gd")
const Files := preload("../../files/files.gd")
const Json := preload("../../files/json.gd")
const Library := preload("library.gd")
const ModelFile := preload("../../files/model_file.gd")
const Note := preload("note.gd")
const Request := preload("../request.gd")
const Result := preload("../../values/result.gd")
const Safetensors := preload("../../files/safetensors.gd")
const FOLDER := Library.FOLDER + "/played"
const FORMAT := "kompute note 1"

var path: String
## What an untrained model was made from. If it is empty, there is a request instead.
var design := {}
var request: Request
## The request's model, with zeros for weights. It is null for a logistic regression.
var model: ModelFile


## Where the note of a plan file with these terms is kept.
static func path_of(terms: Dictionary) -> String:
	return FOLDER.path_join(Library.path_of(terms).get_file().get_basename() + ".kpnote")


static func pack_design(given: Dictionary) -> PackedByteArray:
	return _sealed({"design": given})


static func pack_request(given: Request) -> PackedByteArray:
	var fields := {}
	for name: String in ["name", "file", "purpose", "sizes", "device"]:
		fields[name] = given.get(name)
	var architecture := given.architecture
	if not architecture:
		return _sealed({"request": fields})
	var learned := Checks.variables(architecture.description)
	var tensors := {}
	for name in architecture.tensors:
		var tensor := architecture.tensors[name]
		var data: Variant = tensor.data.size() if name in learned else tensor.data as Variant
		tensors[name] = [tensor.shape, data, tensor.dtype]
	var descriptions := [architecture.graph, Json.stringify(architecture.description)]
	return _sealed({"request": fields, "descriptions": descriptions, "tensors": tensors})


## Gives a Note. Without [param with_model] it is quick, and leaves [member model] null.
static func read(from: String, with_model := true) -> Result:
	var content := FileAccess.get_file_as_bytes(from)
	var body := content.slice(32)
	if content.slice(0, 32) != _checksum(body):
		return Result.failure("It is damaged, or from another version. Delete it, and play again.")
	var fields: Dictionary = bytes_to_var(body)
	var note := Note.new()
	note.path = from
	note.design = fields.get("design", {})
	if "request" in fields:
		note.request = Request.new()
		for name: String in fields.request:
			note.request.set(name, fields.request[name])
	if with_model and "tensors" in fields:
		var restored := _model_of(fields.descriptions, fields.tensors)
		if restored.failed:
			return restored
		note.model = restored.value
		note.request.architecture = note.model.architecture
	return Result.of(note)


static func _model_of(descriptions: Array, stored: Dictionary) -> Result:
	var tensors := {}
	for name: String in stored:
		var data: PackedByteArray = [] if stored[name][1] is int else stored[name][1]
		if stored[name][1] is int:
			data.resize(stored[name][1])
		tensors[name] = Safetensors.Tensor.new(stored[name][0], data, stored[name][2])
	var content := Files.pack(Files.MODEL, descriptions, tensors)
	return ModelFile.from_content(content, [ModelFile.NETWORK, ModelFile.POLICY])


static func _sealed(fields: Dictionary) -> PackedByteArray:
	var body := var_to_bytes(fields)
	return _checksum(body) + body


# It covers the format's name, so a note of another format fails it.
static func _checksum(body: PackedByteArray) -> PackedByteArray:
	return Library.PlanFile.digest(FORMAT.to_ascii_buffer() + body)
