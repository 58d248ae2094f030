extends "network_case.gd"
## test_baking.py supplies the scenes.

const BAKER := "res://addons/kompute/editor/baker.gd"
const CHECK := "res://addons/kompute/editor/export_check.gd"


func test_baking():
	var baker: RefCounted = load(BAKER).new()
	check_equal(baker.bake_project(), PackedStringArray())
	var kinds := Array(baker.files()).map(func(path): return path.get_file().left(5))
	# The guard is scaled in two ways and widened, and is trained with two sizes of batch.
	check_equal(["built", "predi", "start", "train"].map(kinds.count), [1, 5, 1, 6])
	var checked := check_export(baker, ["level.tscn", "guard.tscn", "loose.kpmodel"], true)
	var errors: PackedStringArray = checked.errors
	check_equal([errors.size(), checked.warnings.size()], [2, 0])
	check(errors[0].begins_with("res://level.tscn, node Total: It runs only in Python"), errors)
	check(errors[1].begins_with('res://level.tscn, node Total/Picky: Its device is "vu'), errors)
	checked = check_export(baker, ["guard.tscn"], false)
	check_equal(checked.errors, PackedStringArray())
	check("but not train" in checked.warnings[0], "the web")
	check_a_note_of_training(baker)


func check_a_note_of_training(baker: RefCounted):
	var note: RefCounted = baker.Note.new()
	var design := {"input_shape": [5], "layers": [{"kind": "linear", "units": 1}], "seed": 0}
	note.model = baker.open(design).value
	note.request = baker.Request.training(note.model.architecture, "train mse adam", 4, [])
	check_equal(baker.bake_note(note), "")
	var terms: Dictionary = baker.Library.terms_of(baker.Request.prediction(note.model.architecture))
	check(baker.Library.path_of(terms) in baker.files(), "training also needs these plans")


func check_export(baker: RefCounted, files: Array, has_renderer: bool) -> RefCounted:
	var checking: RefCounted = load(CHECK).new(baker, has_renderer)
	for file: String in files:
		checking.check_file("res://" + file)
	return checking


func test_playing():
	var level: Node = load("res://level.tscn").instantiate()
	add_child(level)
	network = level.get_node("Guard")
	network.gpu_budget_ms = 50.0
	network.learning_rate = 0.1
	network.epochs = 10
	await learn([[0, 900], [0, 910], [0, 990], [0, 999]], ["low", "low", "high", "high"])
	check_equal(network.get_device_used(), "renderer")
	check_equal(network.predict_classes([[0, 890], [0, 1000]]), PackedStringArray(["low", "high"]))
	var shader: Node = load("res://addons/kompute/nodes/shader.gd").new()
	add_child(shader)
	shader.shader_file = load("res://scale.glsl")
	shader.set_buffer(0, PackedFloat32Array([1, 2, 3]))
	check(await shader.run_async(3, [10.0]), "an imported shader runs")
	check_equal(shader.get_buffer(0), PackedFloat32Array([10, 20, 30]))


func test_exporting():
	check_equal(load(BAKER).new().bake_project(), PackedStringArray())


func test_a_note_fails_only_presets_that_may_need_it():
	device = "auto"
	renew()
	network.load_model("res://varying.kpmodel")
	check_equal(network.run({"x": [0, 1, 0, 0]}).y, PackedInt64Array([0, 1]))
	# The counts of errors and warnings: while its file is there, and then on a desktop and the web.
	for expected: Array in [[true, 0, 1], [true, 1, 0], [false, 0, 1]]:
		var baker: RefCounted = load(BAKER).new()
		baker.bake_project()
		var checking := check_export(baker, [], expected[0])
		check_equal([checking.errors.size(), checking.warnings.size()], expected.slice(1))
		check("NonZero" in (checking.errors + checking.warnings)[0], "it names the operator")
		DirAccess.remove_absolute("res://varying.kpmodel")


## The model can predict without Python, but has too many outputs to be played.
func test_a_brain_made_in_code():
	var baker: RefCounted = load(BAKER).new()
	baker.bake_project()
	check_equal(check_export(baker, ["wide.kpmodel"], true).errors, PackedStringArray())
	var brain: Node = load("res://addons/kompute/nodes/brain.gd").new()
	brain.mode = "play"
	brain.observations = ["place[2]"]
	brain.actions = ["move[300]"]
	add_child(brain)
	check(await brain.load_model_async("res://wide.kpmodel"), "it plays with Python")
	# While the preset takes the model's file, and then as if the model came from user://.
	for place: String in ["res://wide.kpmodel", "res://kompute_plans/played/"]:
		baker = load(BAKER).new()
		baker.bake_project()
		var errors: PackedStringArray = check_export(baker, ["wide.kpmodel"], true).errors
		check_equal(errors.size(), 1)
		check(errors[0].begins_with(place) and "gives 300 outputs" in errors[0], errors)
		DirAccess.remove_absolute("res://wide.kpmodel")


func test_named(file: String):
	renew()
	network.device = "auto"
	network.epochs = 5
	check_equal(network.load_model(file), OK)
	var rows := [{"gold": 900, "weapon": "bow"}, {"gold": 100, "weapon": "axe"}]
	await learn(rows, ["rich", "poor"])
	check_equal(network.predict_classes(rows), PackedStringArray(["rich", "poor"]))


func test_ship_check():
	var ship_check: RefCounted = load("res://addons/kompute/editor/ship_check.gd").new()
	var plain := FileAccess.get_file_as_bytes("res://plain.kpmodel")
	check_equal(ship_check.obstacle(plain, false).code, ERR_BUSY)
	check_equal(ship_check.obstacle(plain, true).value, "")
	check_equal(ship_check.obstacle(plain, false).value, "")
	var varying := FileAccess.get_file_as_bytes("res://varying.kpmodel")
	check("NonZero" in ship_check.obstacle(varying, true).value, "it names the node")
