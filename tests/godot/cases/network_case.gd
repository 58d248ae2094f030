extends "case.gd"
## What the cases of KomputeNetwork have: a network, a record of its signals, and data.

const Dataset := preload("res://addons/kompute/nodes/dataset.gd")
const Layers := preload("res://addons/kompute/nodes/model.gd")
const Network := preload("res://addons/kompute/nodes/network.gd")
const CORNERS := [[0, 0], [0, 1], [1, 0], [1, 1]]
const PARITY := ["same", "other", "other", "same"]

var network: Network
var device := "cpu"


## Runs the cases whose names match `pattern`, on one device.
func test_on(chosen: String, pattern: String):
	device = chosen
	await run_all(pattern)


## Runs every function of the script whose name matches `pattern`, each on a new network.
func run_all(pattern: String):
	var names := RegEx.create_from_string("^(%s)" % pattern)
	var methods: Array = get_script().get_script_method_list()
	var chosen := methods.filter(func(method): return names.search(method.name) != null)
	if chosen.is_empty():
		push_error("No case matches '%s'." % pattern)
	for method in chosen:
		print("CASE ", method.name)
		renew()
		await call(method.name)
		await frames(1)


func renew():
	if is_instance_valid(network):
		network.free()
	events = []
	network = new_network()
	network.name = "Network"
	add_child(network)
	var record := events
	network.trained.connect(func(): record.append("trained"))
	network.failed.connect(func(_message): record.append("failed"))
	network.finished.connect(func(ok): record.append(ok))


func new_network() -> Network:
	var node := Network.new()
	node.model = Layers.mlp([2, 16, 3], "tanh")
	node.device = device
	node.learning_rate = 0.05
	node.epochs = 60
	node.gpu_budget_ms = 50.0
	return node


func learn(data: Variant = CORNERS, targets: Variant = PARITY):
	network.train(data, null if data is Dataset else targets)
	check(await network.finished, "training succeeds")


func learn_forever(data: Variant = CORNERS, targets: Variant = PARITY):
	network.epochs = 0
	network.train(data, null if data is Dataset else targets)
	await network.progress


func check_logged(source: Object, pattern: String):
	var message: String = source.get_last_error()
	print("EXPECTED ", message)
	var found := RegEx.create_from_string(pattern).search(message)
	check(found != null, "'%s' does not match '%s'" % [message, pattern])


func check_refused(data: Variant, targets: Variant, pattern: String):
	await frames(1)
	events.clear()
	network.train(data, targets)
	check_equal(events, [])
	await network.finished
	await frames(1)
	check_equal(events, ["failed", false])
	check_logged(network, "^KomputeNetwork /root/Case/Network: .*" + pattern)


func check_close(found: PackedFloat32Array, wanted: PackedFloat32Array, tolerance := 1e-4):
	check_equal(found.size(), wanted.size())
	for index in mini(found.size(), wanted.size()):
		check(absf(found[index] - wanted[index]) <= tolerance, "%s is not %s" % [found, wanted])
