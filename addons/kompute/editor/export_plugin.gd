@tool
extends EditorExportPlugin
## Gives an exported game what its Kompute nodes need.


func _get_name() -> String:
	return "Kompute"
