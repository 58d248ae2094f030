@tool
extends RefCounted
## Bakes the plans that a project's scenes and models need. Every call blocks.

const Baked := preload("../player/baked.gd")
const Launcher := preload("../service/launcher.gd")
const Library := preload("../player/library.gd")
const Model := preload("../player/network_model.gd")
const Python := preload("../service/python.gd")
const Survey := preload("survey.gd")
const KINDS := [Model.NETWORK, Model.POLICY]

var _library := Library.new(Python.new())


## Bakes what is missing and what another kpcore baked. It returns a sentence for each failure.
func bake_project() -> PackedStringArray:
	var problems := refresh(_stored()) if Launcher.has_python() else PackedStringArray()
	var built_in: Variant = _library.find(Library.BUILT_IN, "the addon's built-in work")
	if built_in is String:
		return problems + PackedStringArray([built_in])
	var survey := Survey.new()
	for path in survey.model_files():
		var content := survey.content_of(path)
		var model: Variant = Model.from_content(content, KINDS)
		var plans: Variant = model.prediction_plans(_library) if model is Model else null
		if plans is String:
			problems.append("%s: %s" % [path, plans])
	return problems + survey.ask_nodes(survey.scenes(), _bake_node)


## Bakes these files again. It returns a sentence for each failure.
func refresh(paths: Array) -> PackedStringArray:
	return paths.map(_library.refresh).filter(func(problem: String) -> bool: return problem != "")


## The files that this addon cannot play, which are damaged or were baked by another version.
func stale_files() -> Array:
	return _stored().filter(func(path: String) -> bool: return not _can_play(path))


## The files that an exported game should hold.
func files() -> PackedStringArray:
	return _stored().filter(_can_play)


## A sentence for each node in these scenes, or in all, that could not work without Python.
func needs_python(scenes := PackedStringArray(), has_renderer := true) -> PackedStringArray:
	var survey := Survey.new()
	return survey.ask_nodes(scenes if scenes else survey.scenes(), _obstacle.bind(has_renderer))


func _stored() -> Array:
	if not DirAccess.dir_exists_absolute(Library.FOLDER):
		return []
	var names := Array(DirAccess.get_files_at(Library.FOLDER))
	var plans := names.filter(func(name: String) -> bool: return name.ends_with(".kpplan"))
	return plans.map(func(name: String) -> String: return Library.FOLDER.path_join(name))


func _can_play(path: String) -> bool:
	return Baked.new(FileAccess.get_file_as_bytes(path)).problem.is_empty()


# A node's network, a String that says why there is none, or null if it is to have none yet.
func _network_of(node: Node) -> Variant:
	if not node.has_method("_recipe") or node._recipe().problem(node, node.model):
		return null
	var kinds := KINDS if node._family() == "brain" else [Model.NETWORK]
	return Model.from_source(node._recipe().source(node, node.model), _library, kinds)


func _bake_node(node: Node) -> String:
	var model: Variant = _network_of(node)
	if model is not Model:
		return model if model else ""
	var plans: Variant = model.prediction_plans(_library)
	if plans is Baked and model.kind == Model.POLICY:
		plans = model.learning_plans(_library, node._recipe().settings(node))
	if plans is String or node._family() == "brain" or "problem" in plans.facts.predict:
		return plans if plans is String else ""
	if node.normalize and plans.facts.normalized is Dictionary and plans.facts.normalized:
		model = model.normalized(plans.facts.normalized)
		model.prediction_plans(_library)
	plans = model.training_plans(_library, node._recipe().settings(node))
	# Many an imported model cannot be trained, and is not meant to be.
	return plans if plans is String and not model.is_imported else ""


func _obstacle(node: Node, has_renderer: bool) -> String:
	var cause := _why_python_is_needed(node)
	if cause:
		return cause
	if not has_renderer and (node.device == "renderer" or not node.has_signal(&"trained")):
		return "It needs a RenderingDevice, which this platform or renderer lacks."
	var model: Variant = _network_of(node)
	var plans: Variant = model.prediction_plans(_library) if model is Model else model
	if plans is String:
		return plans
	var facts: Dictionary = plans.facts if plans else {}
	# An imported model that cannot predict may yet run.
	if "problem" in facts.get("predict", {}) and "problem" in facts.get("run", facts.predict):
		return "The renderer cannot play its model. " + plans.facts.predict.problem
	if has_renderer:
		return ""
	if plans and model.dense(plans).obstacle:
		var message := "Without a RenderingDevice only dense layers run, not %s."
		return message % model.dense(plans).obstacle
	return "Without a RenderingDevice it can load a dense model and predict, but not train."


static func _why_python_is_needed(node: Node) -> String:
	if node._family() == "driver":
		return "It runs only in Python. Set the preset's Kompute > Runtime to Python, or leave it out."
	if node._family() == "shader" and "#include" in node.code:
		return "Its code has an #include. Put the code in a .glsl file, and set shader_file."
	if node.device in ["auto", "renderer"]:
		return ""
	return 'Its device is "%s". Set it to "auto" or "renderer".' % node.device
