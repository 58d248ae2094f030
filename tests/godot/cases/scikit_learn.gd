extends "network_case.gd"
## Classifiers from scikit-learn give its answers. test_scikit_learn_nodes.py makes them.


func that_classes_and_probabilities_are_the_same():
	var wanted: Dictionary = JSON.parse_string(FileAccess.get_file_as_string("res://answers.json"))
	for kind: String in wanted.models:
		var own: Dictionary = wanted.models[kind]
		check_equal(network.load_model("res://%s.kpmodel" % kind), OK)
		if own.classes[0] is String:
			check_equal(network.predict_classes(wanted.rows), PackedStringArray(own.classes))
		else:
			check_equal(network.predict_classes(wanted.rows), PackedInt32Array(own.classes))
		if own.shares:
			check_close(network.predict_proba(wanted.rows), own.shares)
			check_close(network.predict(wanted.rows), own.shares)
			check_close(network.run({"X": wanted.rows}).output_probability, own.shares)
