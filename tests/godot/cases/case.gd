extends Node
## What every case has: a model, a record of its signals, data, and checks.

const Model := preload("res://addons/kompute/nodes/logistic_regression.gd")
const SERVICE := "res://addons/kompute/host/service.gd"
const ROWS := [[0, 0], [0, 1], [1, 0], [4, 4], [5, 4], [4, 5]]
const LABELS := [0, 0, 0, 1, 1, 1]
const FOREVER := 1_000_000

var model: Model
var events := []
var checks := 0


func run(function: String, arguments: Array):
	renew_model()
	await callv(function, arguments)
	print("PASSED %d checks" % checks)
	get_tree().quit()


## Runs the script's tests in one start of the engine, except those whose names match `skipped`.
func test_each(wanted_device: String, skipped: String):
	var pattern := RegEx.create_from_string("^test_(?!each$|%s)" % skipped)
	for method in get_script().get_script_method_list():
		if pattern.search(method.name):
			print("CASE ", method.name)
			renew_model()
			model.device = wanted_device
			await callv(method.name, [wanted_device].slice(0, method.args.size()))
			get_tree().paused = false
			await frames(1)


func renew_model():
	if is_instance_valid(model):
		model.free()
	events = []
	model = Model.new()
	model.name = "Model"
	add_child(model)
	model.progress.connect(func(_iteration, _loss): events.append("progress"))
	model.trained.connect(func(): events.append("trained"))
	model.failed.connect(func(_message): events.append("failed"))
	model.finished.connect(func(ok): events.append(ok))


func check(condition: bool, what: Variant):
	checks += 1
	if not condition:
		push_error("Check failed: %s" % [what])


func check_equal(found: Variant, wanted: Variant):
	check(typeof(found) == typeof(wanted) and found == wanted, "%s is not %s" % [found, wanted])


## Checks the latest error, and tells the harness that it belongs in the log.
func check_error(pattern: String):
	var message := model.get_last_error()
	print("EXPECTED ", message)
	check("/root/Case/Model: " in message, "'%s' does not name the node" % message)
	var found := RegEx.create_from_string("(?i)" + pattern).search(message)
	check(found != null, "'%s' does not match '%s'" % [message, pattern])


## Runs an operation of the bridge, such as those that the tests add.
func ask_python(operation: String) -> Variant:
	var result: RefCounted = load(SERVICE).shared().executors.interpreter.request(operation, [])
	check_equal(result.error, "")
	return result.value


func frames(count: int):
	for frame in count:
		await get_tree().process_frame


func fit(rows: Variant = ROWS, labels: Variant = LABELS):
	model.train(rows, labels)
	check(await model.finished, "training succeeds")


func check_training_fails(rows: Variant, labels: Variant, pattern: String):
	await frames(1)
	events.clear()
	model.train(rows, labels)
	check_equal(events, [])
	await model.finished
	await frames(2)
	check_equal(endings(), ["failed", false])
	check_error(pattern)


## The signals so far, without progress.
func endings() -> Array:
	return events.filter(func(event): return str(event) != "progress")


## Three overlapping clouds, as [points, labels].
func clouds(count: int) -> Array:
	var random := RandomNumberGenerator.new()
	random.seed = 1
	var points := PackedVector2Array()
	var labels := PackedInt32Array()
	for index in count:
		var noise := Vector2(random.randfn(), random.randfn())
		points.append(centres()[index % 3] + noise)
		labels.append(index % 3)
	return [points, labels]


func centres() -> PackedVector2Array:
	return PackedVector2Array([Vector2(-2, 0), Vector2(2, 0), Vector2(0, 3)])


## Starts training that will not end by itself, and waits for its first weights.
func train_forever(node: Model):
	node.solver = "gd"
	node.iterations = FOREVER
	node.train.callv(clouds(3000))
	await node.progress
