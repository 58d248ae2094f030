extends "network_case.gd"
## Saves that do not get to their end. test_saves.py sets the faults up.

const Files := preload("res://addons/kompute/files/files.gd")
const Probe := preload("probe.gd")
const PATH := "res://saves/file"


func _init():
	DirAccess.make_dir_absolute(PATH.get_base_dir())


## What is on the disk at a moment is what a kill at that moment would leave.
func test_each_moment():
	var old := Files.read("res://fixtures/baked-v1.kpmodel").value as PackedByteArray
	var new := Files.read("res://fixtures/network-v1.kpmodel").value as PackedByteArray
	for is_first in [true, false]:
		var moments := []
		_put({})
		if not is_first:
			Files.write(PATH, new)
		Files.write(PATH, old)
		Probe.hook = func(): moments.append(_on_disk())
		check_equal(Files.write(PATH, new).error, "")
		Probe.hook = Callable()
		moments.append(_on_disk())
		check_equal(moments[-1], {"file": new, "file.previous": old})
		var found := moments.map(func(files): return [old, new].find(_opened(files)))
		check(found.count(0) > 5 and found.count(0) + found.count(1) == found.size(), found)
		check_equal(found.rfind(0) + 1, found.find(1))
		# A game that finds no file loads none, and saves what it has.
		_put(moments[moments.find_custom(func(files): return "file" not in files)])
		check_equal(Files.write(PATH, new).error, "")
		check_equal(_on_disk().get("file.unloaded"), old)
	# On Windows, a scanner that holds the new file open makes the last step fail.
	_put({"file": old})
	Probe.hook = _take_the_draft
	check(Files.write(PATH, new).failed, "it fails")
	Probe.hook = Callable()
	check_equal(_on_disk(), {"file": old})


func test_being_killed():
	_samples(1).save_file(PATH)
	_samples(100_000).save_file(PATH)


func test_a_full_disk():
	device = "auto"
	renew()
	check_equal(network.load_model("res://large.kpmodel"), OK)
	check_equal(_samples(1).save_file(PATH), OK)
	var before := _on_disk()
	# The last few bytes of the second wait in a buffer, and fail only as the file is closed.
	var sets := [_samples(100_000), _samples(16_340)]
	for save in [sets[0].save_file, sets[1].save_file, network.model.save_file, network.save_model]:
		check_equal(save.call(PATH), ERR_FILE_CANT_WRITE)
		check_equal(_on_disk(), before)


func test_too_many_labels():
	var dataset := Dataset.new()
	# The header holds JSON within JSON, where a quotation mark takes four bytes.
	dataset.add(0, "\"".repeat(8 << 20))
	check_equal(dataset.save_file(PATH), ERR_INVALID_DATA)
	check_equal(_on_disk(), {})


func _samples(width: int) -> Dataset:
	var row := PackedFloat32Array()
	row.resize(width)
	row.fill(1)
	var dataset := Dataset.new()
	dataset.add(row, 0)
	return dataset


func _names() -> PackedStringArray:
	var folder := DirAccess.open(PATH.get_base_dir())
	folder.include_hidden = true
	return folder.get_files()


func _on_disk() -> Dictionary:
	var files := {}
	for file in _names():
		files[file] = FileAccess.get_file_as_bytes("res://saves/" + file)
	return files


func _put(files: Dictionary):
	for file in _names():
		DirAccess.remove_absolute("res://saves/" + file)
	for file in files:
		FileAccess.open("res://saves/" + file, FileAccess.WRITE).store_buffer(files[file])


# What the next run of the game reads, if it finds these files.
func _opened(files: Dictionary) -> Variant:
	_put(files)
	return Files.read_model(PATH).value


func _take_the_draft():
	for file in _names():
		if file.ends_with(".tmp") and not FileAccess.file_exists(PATH):
			DirAccess.remove_absolute("res://saves/" + file)
