@tool
@abstract
extends RefCounted
## Where plans run. It knows ports and programs, and nothing of learning. Any thread may use it.
##
## Every call blocks.

const Architecture := preload("../files/architecture.gd")
const Request := preload("request.gd")
const Result := preload("../values/result.gd")
const NO_RENDERER := (
	"Godot has no RenderingDevice here: it runs headless, on the web or with the Compatibility "
	+ "renderer."
)

## Gives a Session.
@abstract func open_session(request: Request) -> Result

## Gives a Predictor.
@abstract func open_predictor(request: Request) -> Result

## Gives the bytes of an untrained model, from a network's layers or a policy's spaces.
@abstract func first_model(design: Dictionary) -> Result

## Gives a [Dictionary] that says how a network can be scaled:
## [br]- graph: the text of its graph, with all the scaling that it can have.
## [br]- tensors: the shape of each of that graph's statistics.
## [br]- input_graph: the text of its graph with only the input scaled.
## [br]- input_problem: why its input cannot be scaled, or nothing.
## [br]- first, last: the names of the weight and the bias of a linear layer at that end, or none.
## [br]- counterweights: the tensors whose shrinking makes up for a larger last weight, or none.
## [br]- bound: the function that keeps its outputs within ±1, or nothing.
## [br]- shifts: whether its last layer can give negative values.
@abstract func normalized(architecture: Architecture) -> Result
