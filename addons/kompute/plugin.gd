@tool
extends EditorPlugin
## Adds every import, inspector, export, gizmo and editor plugin in editor/.

const FOLDER := "res://addons/kompute/editor"
const Scheduler := preload("executors/scheduler.gd")
# The word that a kind of plugin has in EditorPlugin's add_ and remove_ methods.
const KINDS: Dictionary[StringName, String] = {
	&"EditorImportPlugin": "import",
	&"EditorInspectorPlugin": "inspector",
	&"EditorExportPlugin": "export",
	&"EditorNode3DGizmoPlugin": "node_3d_gizmo",
}

var _added: Dictionary[RefCounted, String] = {}


func _enter_tree() -> void:
	_add_settings()
	for file in ResourceLoader.list_directory(FOLDER):
		if file.get_extension() != "gd":
			continue
		var script: GDScript = load(FOLDER.path_join(file))
		var kind: String = KINDS.get(script.get_instance_base_type(), "")
		if kind:
			var plugin: RefCounted = script.new()
			call("add_%s_plugin" % kind, plugin)
			_added[plugin] = kind
		elif script.get_instance_base_type() == &"EditorPlugin":
			add_child(script.new())


func _exit_tree() -> void:
	for plugin in _added:
		call("remove_%s_plugin" % _added[plugin], plugin)
	_added.clear()


func _add_settings() -> void:
	if not ProjectSettings.has_setting(Scheduler.SETTING):
		ProjectSettings.set_setting(Scheduler.SETTING, Scheduler.USUAL_FRAME_BUDGET_MS)
	ProjectSettings.set_initial_value(Scheduler.SETTING, Scheduler.USUAL_FRAME_BUDGET_MS)
	ProjectSettings.set_as_basic(Scheduler.SETTING, true)
	var hint := {"hint": PROPERTY_HINT_RANGE, "hint_string": "0.1,16,0.1,or_greater,suffix:ms"}
	ProjectSettings.add_property_info(hint.merged({"name": Scheduler.SETTING, "type": TYPE_FLOAT}))
