@tool
@icon("../icons/logistic_regression.svg")
class_name KomputeLogisticRegression
extends "learner.gd"
## Learns to sort rows of numbers into two or more classes, while the game keeps running.
##
## [codeblock]
## model.train([[0, 0], [0, 1], [4, 4], [5, 4]], ["near", "near", "far", "far"])
## if await model.finished:
##     print(model.predict([[4, 5]]))  # ["far"]
## [/codeblock]
## Rows are an [Array] of arrays or vectors, a packed array of vectors, or a flat
## [PackedFloat32Array] with [member feature_count] set. A row may also be a [Dictionary] of named
## numbers, vectors and strings, with null for a gap. Labels are integers, bools or strings.

## [code]"auto"[/code] needs no tuning or scaling. [code]"gd"[/code] is plain gradient descent.
@export_enum("auto", "gd") var solver := "auto"
## The learning rate of the [code]"gd"[/code] solver.
@export_range(0.0001, 10.0, 0.0001, "or_greater", "exp") var learning_rate := 0.1
## The most steps that training takes.
@export_range(1, 10000, 1, "or_greater") var iterations := 100
## The strength of the L2 penalty on large weights. At -1, the solver's own default applies.
@export_range(-1.0, 10.0, 0.0001, "or_greater") var l2 := -1.0
## The length of a row when the rows come as one flat array. Other shapes ignore it.
@export_range(0, 1024, 1, "or_greater") var feature_count := 0
## [code]"balanced"[/code] makes a rare class count as much as a common one. A script may also give
## a [Dictionary] with a weight for each label, such as [code]{"cheat": 10.0}[/code].
@export_custom(PROPERTY_HINT_ENUM, "none,balanced") var class_weight: Variant = "none"


# The inspector shows a menu only for a string.
func _validate_property(property: Dictionary) -> void:
	if property.name == "class_weight" and class_weight is not Dictionary:
		property.type = TYPE_STRING


## Starts training from scratch and returns at once, cancelling any training in progress. The data
## may be changed afterwards. If training fails, the model keeps the weights that it had.
func train(rows: Variant, labels: Variant) -> void:
	_linked().train(&"train", [rows, labels])


## The label of each row, as a [PackedStringArray] for string labels and a [PackedInt32Array] for
## the others. It is empty on failure. This blocks: use [method predict_async] for large batches.
## During training it uses the latest finished weights.
func predict(rows: Variant) -> Variant:
	return _host().predict("classes", rows)


## Like [method predict], on another thread: [code]var y = await model.predict_async(rows)[/code].
func predict_async(rows: Variant) -> Signal:
	return _linked().ask(&"predict_async", ["classes", rows])


## Each row's probability of each class of [method get_classes], row after row. It is empty on
## failure.
func predict_proba(rows: Variant) -> PackedFloat32Array:
	return _host().predict("probabilities", rows)


## Like [method predict_proba], on another thread. Await the result.
func predict_proba_async(rows: Variant) -> Signal:
	return _linked().ask(&"predict_async", ["probabilities", rows])


## Writes a [code].kpmodel[/code] file. A failure leaves an earlier file as it was.
func save_model(path: String) -> Error:
	return _host().save_model(path)


## Replaces the model with a file's, and cancels training. A failure changes nothing. This blocks,
## and starts Python if it is not running yet.
func load_model(path: String) -> Error:
	return _host().load_model(path)


## Whether there are weights to predict with.
func is_trained() -> bool:
	return not get_classes().is_empty()


## The labels that the model knows, sorted, in the kind of array that [method predict] returns.
func get_classes() -> Variant:
	return _link.made.classes() if _has_host() else PackedInt32Array()


## The loss at each step of the training that gave the current weights.
func get_loss_history() -> PackedFloat32Array:
	return _link.made.loss_history() if _has_host() else PackedFloat32Array()


func _family() -> String:
	return "logistic"
