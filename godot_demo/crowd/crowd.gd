extends "../learning_demo.gd"
## 256 darts share one brain, and learn from rewards to fly past the pits to their beacons.

const Course := preload("course.gd")
const Dart := preload("dart.gd")

const COUNT := 256
const REMEMBERED_FLIGHTS := 300

var darts: Array[Dart] = []

var _arrivals := PackedByteArray()

@onready var _swarm: MultiMesh = %Swarm.multimesh


func _ready() -> void:
	_reading_seconds = 0.5
	_swarm.mesh = _make_arrow()
	_swarm.instance_count = COUNT
	for index in COUNT:
		var dart := Dart.new()
		dart.course = %Course
		dart.colour = index % Course.COLOURS.size()
		dart.flight_ended.connect(_on_flight_ended)
		_brain.add_child(dart)
		darts.append(dart)
		_swarm.set_instance_color(index, Course.COLOURS[dart.colour])


func _physics_process(delta: float) -> void:
	for dart in darts:
		dart.fly(delta)
	super(delta)


func _process(_delta: float) -> void:
	for index in COUNT:
		var heading := darts[index].heading
		var pose := Transform2D(heading, -heading.orthogonal(), darts[index].place)
		_swarm.set_instance_transform_2d(index, pose)


## The share of the latest flights that reached their beacon.
func arrival_share() -> float:
	return _arrivals.count(1) / maxf(_arrivals.size(), 1.0)


func _take_reading() -> void:
	%Arrivals.text = "%d%%" % roundi(100.0 * arrival_share())
	if _arrivals:
		%Plot.add_value(_brain.get_mean_reward())


func _restart() -> void:
	_arrivals.clear()
	for dart in darts:
		dart.launch()


func _make_arrow() -> ArrayMesh:
	var arrays := []
	arrays.resize(Mesh.ARRAY_MAX)
	arrays[Mesh.ARRAY_VERTEX] = PackedVector2Array(
		[Vector2(-6, -5), Vector2(9, 0), Vector2(-2, 0), Vector2(-6, 5)]
	)
	arrays[Mesh.ARRAY_INDEX] = PackedInt32Array([0, 1, 2, 2, 1, 3])
	var mesh := ArrayMesh.new()
	mesh.add_surface_from_arrays(Mesh.PRIMITIVE_TRIANGLES, arrays)
	return mesh


func _on_flight_ended(arrived: bool) -> void:
	_arrivals.append(int(arrived))
	if _arrivals.size() > REMEMBERED_FLIGHTS:
		_arrivals.remove_at(0)


func _on_brain_progress(iteration: int, loss: float) -> void:
	super(iteration, loss)
	%Updates.text = str(iteration)
