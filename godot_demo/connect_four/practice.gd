extends Node
## Unseen tables at which a brain plays its past versions. Put it under that brain.

const Table := preload("table.gd")

const TABLES := 64
const RANDOM_MOVES := 16
## The main thread's time for a frame, on average. A slow machine skips frames to keep to it.
const BUDGET_USEC := 4000
## One long wait, such as for kernels to compile, must not stop it for long.
const MOST_SKIPPED_FRAMES := 15

var games := 0

var _tables: Array[Table] = []
var _overspent_usec := 0

@onready var _brain: KomputeBrain = get_parent()


func _ready() -> void:
	for index in TABLES:
		var table := Table.new(index % 2)
		table.ended.connect(_on_ended.bind(table))
		add_child(table)
		_tables.append(table)


func _process(_delta: float) -> void:
	_overspent_usec = maxi(_overspent_usec - BUDGET_USEC, 0)
	if _overspent_usec == 0:
		var began := Time.get_ticks_usec()
		# One batch for every player whose turn it is. The others keep their rewards until theirs.
		var movers := _tables.map(func(table: Table) -> KomputeAgent: return table.mover())
		set_process(_brain.decide(movers))
		_overspent_usec = mini(Time.get_ticks_usec() - began, MOST_SKIPPED_FRAMES * BUDGET_USEC)


func _on_ended(table: Table) -> void:
	games += 1
	table.begin_game(RANDOM_MOVES)
