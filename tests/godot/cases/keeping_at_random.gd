extends "keeping_case.gd"
## Does what games do in a seeded order, and after each step compares with what must be kept.

const MOST_NODES := 3
const MOST_MODELS := 6
const STEPS: Array[StringName] = [
	&"_train",
	&"_train",
	&"_train",
	&"_wait",
	&"_wait",
	&"_wait",
	&"_cancel",
	&"_save",
	&"_save",
	&"_load",
	&"_load",
	&"_duplicate",
	&"_free",
	&"_change_scene",
	&"_damage",
	&"_set_properties",
]


## The least height that a model may have. Unless a node trains it, that is also the most.
class Account:
	var least: float
	## It may have been freed. Only null means that there is none.
	var trainer: Variant
	var start: float
	## Those that the training was asked for, or 0.
	var epochs := 0

	func _init(height: float):
		least = height

	func most() -> float:
		if typeof(trainer) == TYPE_NIL:
			return least
		return start + epochs if epochs else INF


var _random := RandomNumberGenerator.new()
var _untrained: float
var _nodes: Array[Network] = []
var _accounts: Dictionary[Layers, Account] = {}
var _paths: Array[String] = []
# The bytes that must be at a path, and those that must be somewhere in the folder.
var _files: Dictionary[String, PackedByteArray] = {}
var _unloaded: Array[PackedByteArray] = []
var _damaged: Dictionary[String, bool] = {}
var _awaiting := 0
var _where := ""


func test_steps(chosen: String, first_seed: String, seeds: String, count: String):
	device = chosen
	renew()
	_untrained = live_height(network)
	for number in range(int(first_seed), int(first_seed) + int(seeds)):
		_begin(number)
		for index in int(count):
			var step: StringName = _pick(STEPS)
			_where = "seed %d, step %d, %s" % [number, index, step]
			await call(step, _some_node())
			_compare()
		await _change_scene(null)
		await frames(2)
		_compare()
		check_equal(_awaiting, 0)


func _begin(number: int):
	_random.seed = number
	_accounts.clear()
	_files.clear()
	_unloaded.clear()
	_damaged.clear()
	DirAccess.make_dir_absolute("user://%d" % number)
	_paths = ["user://%d/a.kpmodel" % number, "user://%d/b.kpmodel" % number]


func _compare():
	for layers in _accounts:
		_check_against(_accounts[layers], layers.content)
	for path in _files:
		check(FileAccess.get_file_as_bytes(path) == _files[path], "%s: %s" % [_where, path])
	var folder := _paths[0].get_base_dir()
	var present := Array(DirAccess.get_files_at(folder)).map(
		func(file): return FileAccess.get_file_as_bytes(folder.path_join(file))
	)
	check(_unloaded.all(present.has), _where + ": a file that was not loaded is gone")


func _check_against(account: Account, content: PackedByteArray):
	check_height(_height(content), account.least, account.most(), _where)


func _height(content: PackedByteArray) -> float:
	return height_in(content) if content else _untrained


func _pick(choices: Array) -> Variant:
	return choices[_random.randi() % choices.size()]


func _some_node() -> Network:
	if _nodes.size() == MOST_NODES or (_nodes and _random.randf() < 0.8):
		return _pick(_nodes)
	var is_new := _accounts.is_empty() or _random.randf() < 0.2
	var layers: Layers = (
		_track(Layers.mlp([1, 1]), _untrained) if is_new else _pick(_accounts.keys())
	)
	var node := climber(Network.new(), layers)
	node.progress.connect(_on_progress.bind(node))
	node.trained.connect(_on_trained.bind(node))
	get_tree().current_scene.add_child(node)
	_nodes.append(node)
	return node


func _track(layers: Layers, height: float) -> Layers:
	for other: Layers in _accounts.keys():
		var is_used := _nodes.any(func(node): return node.model == other)
		if _accounts.size() >= MOST_MODELS and not is_used:
			_accounts.erase(other)
	_accounts[layers] = Account.new(height)
	return layers


func _on_progress(epochs: int, _loss: float, node: Network):
	var account := _accounts[node.model]
	account.least = maxf(account.least, account.start + epochs)


func _on_trained(node: Network):
	var account := _accounts[node.model]
	account.least = account.start + account.epochs
	account.trainer = null


# The model must have at least what was reported, and from now on stays as it is.
func _note_stop(layers: Layers):
	var account := _accounts[layers]
	_check_against(account, layers.content)
	account.least = _height(layers.content)
	account.trainer = null


func _train(node: Network):
	var account := _accounts[node.model]
	if account.trainer:
		_cancel(account.trainer)
	account.trainer = node
	account.start = account.least
	account.epochs = _pick([0, 0, 3, 40])
	climb(node, account.epochs)
	_await_the_end(node, account, account.start + account.epochs)


func _await_the_end(node: Network, account: Account, height: float):
	_awaiting += 1
	if await node.finished:
		check_equal(account.least, height)
	_awaiting -= 1


func _wait(_node: Network):
	await frames(1)
	for account: Account in _accounts.values():
		var earlier := account.least
		while account.trainer and account.least == earlier:
			await frames(1)


func _cancel(node: Network):
	node.cancel()
	if _accounts[node.model].trainer == node:
		_note_stop(node.model)


func _save(node: Network):
	var path: String = _pick(_paths)
	var way: String = _pick(["node", "model", "resource"]) if node.model.content else "node"
	var account := _accounts[node.model]
	if way == "resource":
		path = path.get_basename() + ".tres"
		check_equal(ResourceSaver.save(node.model, path), OK)
		var stored := ResourceLoader.load(path, "", ResourceLoader.CACHE_MODE_IGNORE)
		_check_against(account, stored.content)
		return
	check_equal(node.save_model(path) if way == "node" else node.model.save_file(path), OK)
	var content := FileAccess.get_file_as_bytes(path)
	_check_against(account, content)
	if path in _damaged:
		_damaged.erase(path)
		_files.erase(path + ".previous")
	elif path in _files and _files[path] != content:
		_files[path + ".previous"] = _files[path]
	_files[path] = content


func _load(node: Network):
	var path: String = _pick(_paths)
	if path not in _files:
		return
	var earlier := node.model
	var way: String = _pick(["blocking", "awaited", "model"])
	var has_loaded: bool
	if way == "awaited":
		has_loaded = await node.load_model_async(path)
	else:
		has_loaded = (node.load_model(path) if way == "blocking" else earlier.load_file(path)) == OK
	check_equal(has_loaded, path not in _damaged)
	if not has_loaded:
		check(node.model == earlier, _where + ": a failed load changes nothing")
		return
	if way != "model" and _accounts[earlier].trainer == node:
		_note_stop(earlier)
	_track(node.model, height_in(_files[path]))
	check_height(live_height(node), height_in(_files[path]), height_in(_files[path]), _where)


func _duplicate(node: Network):
	var copy: Layers = node.model.duplicate(_random.randf() < 0.5)
	_check_against(_accounts[node.model], copy.content)
	_track(copy, _height(copy.content))


func _free(node: Network):
	var layers := node.model
	var was_trainer: bool = _accounts[layers].trainer == node
	_nodes.erase(node)
	node.free()
	if was_trainer:
		_note_stop(layers)


func _change_scene(_node: Network):
	var trained := _accounts.keys().filter(func(layers): return _accounts[layers].trainer != null)
	var scene := PackedScene.new()
	var root := Node.new()
	scene.pack(root)
	root.free()
	get_tree().change_scene_to_packed(scene)
	await get_tree().scene_changed
	_nodes.clear()
	for layers: Layers in trained:
		_note_stop(layers)


func _damage(_node: Network):
	var path: String = _pick(_paths)
	if path in _files and path not in _damaged:
		var content := _files[path].duplicate()
		content[-1] ^= 1
		_files[path] = content.slice(0, _pick([content.size(), 100]))
		write(path, _files[path])
		_damaged[path] = true
		_unloaded.append(_files[path])
		if path + ".previous" in _files:
			_unloaded.append(_files[path + ".previous"])


func _set_properties(node: Network):
	var was_training := node.is_training()
	set_each_property_to_its_value(node)
	set_each_property_to_its_value(node.model)
	check_equal(node.is_training(), was_training)
