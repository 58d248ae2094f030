extends "brain.gd"
## KomputeBrain from baked plans. The cases of brain.gd run from them too.


## With Python: saves the brain of those cases as a scene, and bakes the project.
func test_baking():
	device = "auto"
	renew()
	var scene := PackedScene.new()
	scene.pack(brain)
	ResourceSaver.save(scene, "res://brain.tscn")
	load_policy().save_file("res://foreign.kpmodel")
	var baker: RefCounted = load("res://addons/kompute/editor/baker.gd").new()
	check_equal(baker.bake_project(), PackedStringArray())
	var checking: RefCounted = load("res://addons/kompute/editor/export_check.gd").new(baker, true)
	checking.check_file("res://brain.tscn")
	check_equal(checking.errors, PackedStringArray())


## With neither Python nor a RenderingDevice.
func test_playing_in_script():
	device = "auto"
	renew()
	brain.mode = "play"
	check_equal(brain.load_model("user://doors.kpmodel"), OK)
	var puppet: Puppet = crowd(1)[0]
	check_equal(doors_for_each_cue(puppet), [0, 1, 2])
	brain.mode = "reinforce"
	brain.decide()
	await brain.finished
	await check_failures(["No Python.*no RenderingDevice"])
	check_equal(doors_for_each_cue(puppet), [0, 1, 2])
	renew()
	brain.mode = "play"
	brain.observations = ["obs[5]"]
	check_equal(brain.load_model("res://foreign.kpmodel"), OK)
	puppet = crowd(1)[0]
	puppet.seen = PackedFloat32Array([0.5, -7, 0, 0, 1])
	brain.decide()
	check_equal(puppet.row, PackedFloat32Array([0.5, -1, 2]))


## test_baked_brain.py recorded these calls of kpcore's rollouts, and what came of them.
func test_rollouts():
	var given: Dictionary = JSON.parse_string(FileAccess.get_file_as_string("res://calls.json"))
	var rollouts: RefCounted = load("res://addons/kompute/host/brain/experience.gd").new(30, 8, 1)
	for item in given.calls:
		var agents := PackedInt64Array(item.agents)
		match item.kind:
			"add", "last":
				rollouts.add(agents, PackedFloat32Array(item.values), {}, item.kind == "last")
			"reward":
				rollouts.reward(agents, PackedFloat32Array(item.values), {})
			_:
				rollouts.end(agents, {"cut": 0.0, "terminate": -1.0, "leave": -2.0}[item.kind])
		var full: Dictionary = rollouts.take_rollout()
		check_equal(full.keys(), item.full.keys())
		for part in full:
			check_close(full[part], item.full[part])
