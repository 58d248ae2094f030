@tool
extends RefCounted
## One prediction: what to write, run and read, for any number of rows.

## How outputs become probabilities. kpcore/graph/decoding.py explains each.
enum Link { SOFTMAX, SIGMOID, SHARES, AS_GIVEN }

const Floats := preload("../values/floats.gd")
const Pace := preload("pace.gd")
const Snapshot := preload("snapshot.gd")

## The model's. They are sent to the device again only if they are another [Dictionary].
var tensors: Dictionary
## Flat rows, by port.
var inputs := {}
## Pictures that replace columns of the port "x". Only renderer/snapshot_predictor.gd takes them.
var snapshots: Array[Snapshot] = []
## 0 if only the model can tell.
var rows := 0
## Values that are the same for every row, by port.
var settings: Dictionary[String, PackedFloat32Array] = {}
var programs := PackedStringArray()
## For each port to read, the numbers that are wanted of each row, or 0 for all.
var outputs: Dictionary[String, int] = {}
## For a plan that carries a state: the state is reset when this differs from the last query's.
var state := 0
## Null for a blocking call, whose work goes ahead of all paced work.
var pace: Pace
## Whether it is one of many in a row, and so keeps to its pace however short it is.
var is_long_work := false


## Has it decode the model's outputs into "probabilities" or "classes". [param width] counts them,
## or is 0 if only the model can tell. kpcore/graph/decoding.py explains the settings.
func decode_classes(program: String, width: int, class_count: int, link := Link.SOFTMAX) -> void:
	programs.append(program)
	outputs = {program: 0 if width == 0 else class_count if program == "probabilities" else 1}
	settings.link = PackedFloat32Array([link])
	if width > 0:
		var pair := PackedFloat32Array([-int(link >= Link.SHARES), 1.0])
		settings.lift = pair if width == 1 else Floats.filled(width, 1.0)
		settings.class_ranks = range(class_count, 0, -1)
		settings.class_ranks.resize(settings.lift.size())
