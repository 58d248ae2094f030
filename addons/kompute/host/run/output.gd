@tool
extends RefCounted
## A run's files: the best model, and beside it the checkpoint and the log.

const Checkpoint := preload("../../files/checkpoint.gd")
const Files := preload("../../files/files.gd")
const ModelFile := preload("../../files/model_file.gd")
const Result := preload("../../values/result.gd")
const COLUMNS := "steps,seconds,score,episodes,training_reward,loss,level,rating"
const RESTART := "Choose another file, or turn resume off (--restart), which keeps a copy of it."
## Without this the editor would take the log for a table of translations.
const NO_IMPORT := '[remap]\n\nimporter="skip"\n'

var model_path: String
var checkpoint_path: String
var log_path: String


func _init(path: String) -> void:
	model_path = path
	checkpoint_path = path.get_basename() + ".checkpoint.kpmodel"
	log_path = path.get_basename() + ".training.csv"


## Gives the Checkpoint to go on from, which has no steps if the run is new. [param own] is the
## content of the brain's model, which may be replaced by a better one.
func open(resumes: bool, own: PackedByteArray) -> Result:
	if model_path.get_extension() != "kpmodel" or DirAccess.dir_exists_absolute(model_path):
		return Result.failure('model_path is "%s"; use a file that ends in .kpmodel.' % model_path)
	if Files.is_read_only(model_path):
		return Result.failure("%s is read-only in an exported game. Use user://." % model_path)
	DirAccess.make_dir_recursive_absolute(model_path.get_base_dir())
	# Reading a file also puts it back, if a crash came in the middle of saving it.
	var model := Files.read(model_path)
	var digests := [] if model.failed else [_digest(model.value)]
	var is_resumed := resumes and Files.read(checkpoint_path).code != ERR_FILE_NOT_FOUND
	var opened := Checkpoint.read(checkpoint_path) if is_resumed else Result.of(Checkpoint.new())
	if opened.failed:
		return Result.failure("%s %s" % [opened.error, RESTART])
	var checkpoint: Checkpoint = opened.value
	if resumes and digests and digests[0] not in checkpoint.model_digests:
		if is_resumed or model.value != own:
			var message := "%s exists, and is not from this run. %s"
			return Result.failure(message % [model_path, RESTART])
	checkpoint.model_digests = digests
	checkpoint.best_score = checkpoint.best_score if digests else -INF
	var readied := Result.of() if is_resumed else _set_aside()
	readied = readied if readied.failed else add_to_log([])
	return readied if readied.failed else opened


## Writes the checkpoint, and with [param is_best] the model too.
func save(checkpoint: Checkpoint, policy: ModelFile, is_best: bool) -> Result:
	# A policy that was read from a checkpoint would give that file's bytes.
	var best := policy.with_data({}).to_content() if is_best else PackedByteArray()
	if is_best:
		checkpoint.model_digests = [_digest(best)] + checkpoint.model_digests.slice(0, 1)
	var saved := Files.write(checkpoint_path, checkpoint.to_content(policy))
	return Files.write(model_path, best) if is_best and not saved.failed else saved


## Adds a row with the values of [constant COLUMNS], if there is one. A NaN leaves its cell empty.
func add_to_log(row: Array) -> Result:
	var is_new := not FileAccess.file_exists(log_path)
	var file := FileAccess.open(log_path, FileAccess.WRITE if is_new else FileAccess.READ_WRITE)
	if not file:
		var cause := error_string(FileAccess.get_open_error())
		return Result.failure("Could not write %s: %s. Check the path." % [log_path, cause])
	if is_new:
		file.store_line(COLUMNS)
	if is_new and ProjectSettings.localize_path(log_path).begins_with("res://"):
		Files.Disk.overwrite(log_path + ".import", NO_IMPORT.to_utf8_buffer())
	file.seek_end()
	if row:
		file.store_csv_line(row.map(_cell))
	return Result.of()


# An earlier run's files get a number. Its model stays in place too, since a scene may load it.
func _set_aside() -> Result:
	var number := 1
	var paths: Array[String] = [model_path, checkpoint_path, log_path]
	while paths.map(_numbered.bind(number)).any(FileAccess.file_exists):
		number += 1
	for path: String in paths.filter(FileAccess.file_exists):
		var move := DirAccess.copy_absolute if path == model_path else DirAccess.rename_absolute
		var error: Error = move.call(path, _numbered(path, number))
		if error != OK:
			return Result.failure("Could not keep a copy of %s: %s." % [path, error_string(error)])
		print("Kept the earlier %s as %s." % [path.get_file(), _numbered(path, number)])
	return Result.of()


static func _numbered(path: String, number: int) -> String:
	return "%s.old-%d" % [path, number]


static func _cell(value: Variant) -> String:
	return str(value) if value is int else "" if is_nan(value) else String.num(value, 6)


static func _digest(content: PackedByteArray) -> String:
	var hashing := HashingContext.new()
	hashing.start(HashingContext.HASH_SHA256)
	hashing.update(content if content else PackedByteArray([0]))
	return hashing.finish().hex_encode()
