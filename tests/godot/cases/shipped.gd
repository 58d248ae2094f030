extends "case.gd"
## What a game made by test_zip.py can do.

const SAVED := "res://models/säved.kpmodel"
const IMPORT_EVERYTHING := """
import importlib, pkgutil, sys
invoke = sys.modules["kompute_bridge.dispatch"].invoke
for package in ("kpcore", "kompute_bridge"):
	for module in pkgutil.walk_packages(sys.modules[package].__path__, package + "."):
		if "onnx" not in module.name and module.name != "kompute_bridge.export":
			importlib.import_module(module.name)
"""


func test_its_model_is_there():
	model.device = "cpu"
	check_equal(model.load_model(SAVED), OK)
	check_equal(model.predict([[0, 0], [5, 5]]), PackedInt32Array([0, 1]))


func test_all_that_it_uses_is_there():
	test_its_model_is_there()
	var level: Node = load("res://level.tscn").instantiate()
	add_child(level)
	var row := PackedFloat32Array([1, 2, 3, 4, 5])
	check_equal(level.get_node("Imported").predict(row), row)
	check_equal(level.get_node("Saved").predict([[1, 2]]).size(), 3)
	var source := IMPORT_EVERYTHING.to_utf8_buffer() + PackedByteArray([0])
	var problem: PackedByteArray = ClassDB.class_call_static(&"KomputeHost", &"boot", source)
	check_equal(problem.get_string_from_utf8(), "")


func test_beside_another_extensions_python(extension):
	GDExtensionManager.load_extension(extension)
	test_its_model_is_there()


func test_asking_in_every_frame(path):
	for frame in 30:
		if not model.is_trained():
			model.load_model(path)
		await frames(1)


func test_training_in_every_frame():
	for frame in 30:
		model.train(ROWS, LABELS)
		await model.finished
