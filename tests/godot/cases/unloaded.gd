extends "keeping_case.gd"
## A save never destroys a file that could not be loaded, or that is still loading.

const Loader := preload("res://addons/kompute/files/loader.gd")
const NETWORK := "res://fixtures/network-v1.kpmodel"
const OTHER_NETWORK := "res://fixtures/baked-v1.kpmodel"
const LOGISTIC := "res://fixtures/logistic-v1.kpmodel"
const DATASET := "res://fixtures/dataset-v1.kpdata"

var _folder := ""
var _path := ""


func renew():
	super()
	_folder = "user://%s-%d" % [device, network.get_instance_id()]
	_path = _folder + "/save.kpmodel"
	DirAccess.make_dir_absolute(_folder)


func that_a_save_finishes_the_nodes_own_load():
	for wait in 4:
		renew()
		write(_path, _bytes(NETWORK))
		var heard := []
		network.load_model_async(_path).connect(func(ok): heard.append(ok))
		await frames(wait)
		check_equal(network.save_model(_path), OK)
		check_equal(_files(), {"": _bytes(NETWORK)})
		while heard.is_empty():
			await frames(1)
		check_equal(heard, [true])


func that_a_file_which_another_node_is_loading_is_kept():
	write(_path, _bytes(NETWORK))
	var answer := network.load_model_async(_path)
	check_equal(_model_from(OTHER_NETWORK).save_file(ProjectSettings.globalize_path(_path)), OK)
	check_equal(_files(), {"": _bytes(OTHER_NETWORK), ".unloaded": _bytes(NETWORK)})
	await answer


func that_an_earlier_load_does_not_replace_a_later_one():
	var answer := network.load_model_async(NETWORK)
	check_equal(network.load_model(OTHER_NETWORK), OK)
	check(await answer, "it loaded")
	check_equal(network.model.content, _bytes(OTHER_NETWORK))


func that_a_sound_file_which_a_network_refuses_is_kept():
	network.model = _model_from(NETWORK)
	var wanted := {"": _bytes(NETWORK)}
	for name in [".unloaded", ".unloaded-2"]:
		write(_path, _bytes(LOGISTIC))
		if name == ".unloaded":
			check(network.load_model(_path) != OK, "it is refused")
		else:
			check(not await network.load_model_async(_path), "it is refused")
		check_equal(network.save_model(_path), OK)
		wanted[name] = _bytes(LOGISTIC)
		check_equal(_files(), wanted)
	check_equal(_model_from(OTHER_NETWORK).save_file(_path), OK)
	wanted.merge({"": _bytes(OTHER_NETWORK), ".previous": _bytes(NETWORK)}, true)
	check_equal(_files(), wanted)


func that_a_sound_file_which_logistic_regression_refuses_is_kept():
	model.device = device
	check_equal(model.load_model(LOGISTIC), OK)
	write(_path, _bytes(NETWORK))
	check(model.load_model(_path) != OK, "it is refused")
	check_equal(model.save_model(_path), OK)
	check_equal(_files().get(".unloaded"), _bytes(NETWORK))
	check_equal(model.load_model(_path), OK)


func that_a_file_which_load_refuses_is_kept():
	_path = _folder + "/save.kpdata"
	write(_path, _bytes(NETWORK))
	check(Loader.new()._load(_path, _path, false, 0) is int, "it is refused")
	check_equal(_dataset().save_file(_path), OK)
	check_equal(_files().get(".unloaded"), _bytes(NETWORK))


func that_a_damaged_or_newer_file_is_kept_even_if_nothing_tried_it():
	for sound in [NETWORK, DATASET]:
		var flipped := _bytes(sound)
		flipped[-1] ^= 1
		var version := '"version":"%d"'
		var newer := _bytes(sound).hex_encode().replace(_hex(version % 1), _hex(version % 9))
		for earlier in [flipped, newer.hex_decode()]:
			renew()
			write(_path, earlier)
			var saved: Resource = _model_from(NETWORK) if sound == NETWORK else _dataset()
			check_equal(saved.save_file(_path), OK)
			check_equal(_files().get(".unloaded"), earlier)
			check_equal(saved.load_file(_path), OK)


func that_a_file_which_is_loaded_in_the_end_is_saved_over_as_usual():
	write(_path, _bytes(NETWORK).slice(0, 100))
	check(network.load_model(_path) != OK, "it is refused")
	write(_path, _bytes(NETWORK))
	check(await network.load_model_async(_path), "it loads")
	check_equal(_model_from(OTHER_NETWORK).save_file(_path), OK)
	check_equal(_files(), {"": _bytes(OTHER_NETWORK), ".previous": _bytes(NETWORK)})


func that_the_save_before_a_power_cut_can_be_had():
	var zeros := _bytes(OTHER_NETWORK)
	zeros.fill(0)
	for left in [PackedByteArray(), _bytes(OTHER_NETWORK).slice(0, -9), zeros]:
		renew()
		for source in [NETWORK, OTHER_NETWORK, OTHER_NETWORK]:
			check_equal(_model_from(source).save_file(_path), OK)
		write(_path, left)
		check(network.load_model(_path) != OK, "it is refused")
		check(network.get_last_error().ends_with(_path + ".previous."), network.get_last_error())
		check_equal(network.load_model(_path + ".previous"), OK)
		check_equal(network.model.content, _bytes(NETWORK))
		# A game that does not look there saves something else, and more than once.
		for source in [OTHER_NETWORK, LOGISTIC, OTHER_NETWORK]:
			check_equal(_model_from(source).save_file(_path), OK)
		check_equal(_files().get(".unloaded.previous"), _bytes(NETWORK))


func _bytes(path: String) -> PackedByteArray:
	return FileAccess.get_file_as_bytes(path)


func _hex(text: String) -> String:
	return text.to_ascii_buffer().hex_encode()


func _model_from(path: String) -> Layers:
	var layers := Layers.new()
	check_equal(layers.load_file(path), OK)
	return layers


func _dataset() -> Dataset:
	var dataset := Dataset.new()
	dataset.add(1, 2)
	return dataset


# The folder's files, by what follows the name of the save.
func _files() -> Dictionary:
	var files := {}
	for file in DirAccess.get_files_at(_folder):
		files[file.trim_prefix(_path.get_file())] = _bytes(_folder.path_join(file))
	return files
