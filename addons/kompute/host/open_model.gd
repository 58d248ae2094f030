@tool
@abstract
extends RefCounted
## A node's [KomputeModel] as the workers see it, with its latest weights. Any thread may use it.
##
## It reads the model's file, or makes its first weights, when that is first needed. Later weights
## go to the model itself, and so reach every node that shares it.

const Model := preload("../nodes/model.gd")
const ModelFile := preload("../files/model_file.gd")
const Placement := preload("../executors/placement.gd")
const Predictor := preload("../executors/predictor.gd")
const Query := preload("../executors/query.gd")
const Request := preload("../executors/request.gd")
const Result := preload("../values/result.gd")
const Weights := preload("../files/weights.gd")

var placement: Placement
## The model's. If the node has no model, these are for the one that it will get.
var weights: Weights

var _kinds: Array
# Why there can be no model. Otherwise there is what some node has learned, or the content of a
# file, or a design.
var _problem: String
var _learned: ModelFile
var _content: PackedByteArray
var _design: Dictionary
# As Weights.origin() gives it.
var _origin: String
var _opening := Mutex.new()
var _file: ModelFile:
	get = latest
# The mutex guards what follows it.
var _mutex := Mutex.new()
# What this node last opened or published, and the first weights if it made those.
var _own: ModelFile
var _untrained: ModelFile
var _has_news := false


## [param recipe] is the node's recipe.gd, and [param settings] has its properties.
func _init(where: Placement, recipe: Script, settings: Variant, model: Model) -> void:
	placement = where
	_kinds = recipe.KINDS
	if model:
		model._mutex.lock()
	weights = model._weights if model else Weights.new()
	_learned = weights.latest()
	_content = PackedByteArray() if _learned else weights.content()
	_problem = recipe.problem(settings, model)
	_design = {} if _problem or _learned or _content else recipe.design(settings, model)
	_origin = var_to_str(_design) if _design else weights.origin()
	if model:
		if _design:
			model._note_design()
		model._mutex.unlock()


## Fails unless the model suits the node, and then readies it for a first prediction.
@abstract func prepare(settings: Dictionary) -> Result


## Fails unless the model suits the node.
func check(settings: Dictionary) -> Result:
	var opened := open(settings.device)
	return opened if opened.failed else placement.check(request_for(opened.value, settings))


## Gives the latest ModelFile.
func open(device: String) -> Result:
	var file := latest()
	if file or _problem:
		return Result.of(file) if file else Result.failure(_problem)
	_opening.lock()
	var opened := Result.of(latest()) if latest() else _read(device)
	_opening.unlock()
	return opened


## It is null until the model has been opened.
func latest() -> ModelFile:
	_mutex.lock()
	var file := _own
	_mutex.unlock()
	var shared: ModelFile = weights.latest_from(_origin) if file else null
	return shared if shared else file


## Makes this what the model holds. Going back to the first weights leaves it untrained again.
func publish(file: ModelFile) -> void:
	_mutex.lock()
	_own = file
	_has_news = true
	weights.publish(null if file == _untrained else file, _origin)
	_mutex.unlock()


## Whether it has published anything since the last call.
func take_news() -> bool:
	_mutex.lock()
	var had_news := _has_news
	_has_news = false
	_mutex.unlock()
	return had_news


## Whether [method latest] follows what the model now holds. If not, it must be opened anew.
func is_in_step() -> bool:
	if weights.is_empty():
		return not (_learned or _content)
	return not _problem and weights.origin() == _origin


## Gives the bytes of a file with the latest weights.
func content(device: String) -> Result:
	var held := PackedByteArray() if latest() else weights.content()
	if held:
		return Result.of(held)
	var opened := open(device)
	return opened if opened.failed else Result.of(opened.value.to_content())


static func request_for(file: ModelFile, settings: Dictionary, plan := "predict") -> Request:
	var request := Request.prediction(file.architecture, plan)
	request.device = settings.device
	request.precision = settings.get("precision", request.precision)
	return request


# Overridden to adapt a file to the node. It gives a ModelFile.
func _fitted(file: ModelFile, _device: String) -> Result:
	return Result.of(file)


func _read(device: String) -> Result:
	var bytes := Result.of(_learned.to_content() if _learned else _content)
	if _design:
		bytes = placement.first_model(_design, device)
	var opened := bytes if bytes.failed else ModelFile.from_content(bytes.value, _kinds)
	opened = opened if opened.failed else _fitted(opened.value, device)
	_mutex.lock()
	_own = opened.value
	_untrained = _own if _design else null
	_mutex.unlock()
	return opened if opened.failed else Result.of(latest())
