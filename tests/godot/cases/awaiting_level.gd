extends Node
## A level that is freed, with its model, while it awaits that model.

var model := preload("res://addons/kompute/nodes/logistic_regression.gd").new()


func _ready():
	add_child(model)
	await model.finished
	push_error("A freed level must not resume.")
