extends Control
## The player meets an opponent that goes on learning Connect Four, by playing itself.
##
## One brain learns, and so explores. Another makes the real moves, with the first one's weights.

const Board := preload("board.gd")
const BoardView := preload("board_view.gd")
const Table := preload("table.gd")

const MODEL_FILE := "user://connect_four.kpmodel"
const RECORD_FILE := "user://connect_four.cfg"
const PLAYER := 0
const THINKING_SECONDS := 0.6

var table := Table.new()

# A brain's rating starts afresh at each launch, so this is what earlier launches have added to it.
var _earlier_gain := 0.0
var _wins: Array[int] = [0, 0]

@onready var _learner: KomputeBrain = $Learner
@onready var _opponent: KomputeBrain = $Opponent
@onready var _view: BoardView = %Board
@onready var _first_rating := _learner.get_rating()


func _ready() -> void:
	_opponent.add_child(table)
	table.moved.connect(_view.drop_latest)
	table.moved.connect(_begin_turn)
	_begin_turn()
	%Practice.set_process(false)
	var record := ConfigFile.new()
	if FileAccess.file_exists(MODEL_FILE) and await _learner.load_model_async(MODEL_FILE):
		record.load(RECORD_FILE)
	_earlier_gain = record.get_value("practice", "gain", 0.0)
	%Practice.games = record.get_value("practice", "games", 0)
	%Practice.set_process(await _learner.prepare_async())


func _exit_tree() -> void:
	_save()


func _process(_delta: float) -> void:
	%Rating.text = "%d" % rating()
	%Games.text = str(%Practice.games)
	%Score.text = "%d : %d" % _wins


func rating() -> float:
	return _learner.get_rating() + _earlier_gain


func _begin_turn() -> void:
	var board := table.board
	_view.board = board
	if board.winner != Board.NOBODY:
		_wins[board.winner] += 1
		_say("You win!" if board.winner == PLAYER else "It wins", board.winner)
	elif board.is_over():
		_say("A draw", PLAYER)
	elif board.turn == PLAYER:
		_say("Your move", PLAYER)
	else:
		_say("It is thinking…", board.turn)
		%Thinking.start(THINKING_SECONDS)


func _say(text: String, side: int) -> void:
	%Headline.text = text
	%Headline.self_modulate = BoardView.COLOURS[side]


func _save() -> void:
	if _learner.model and _learner.save_model(MODEL_FILE) == OK:
		var record := ConfigFile.new()
		record.set_value("practice", "gain", rating() - _first_rating)
		record.set_value("practice", "games", %Practice.games)
		record.save(RECORD_FILE)


func _on_column_pressed(column: int) -> void:
	if table.board.is_over():
		_on_new_game_pressed()
	elif table.board.turn == PLAYER:
		table.play(column)


func _on_thinking_timeout() -> void:
	var board := table.board
	var mover := table.mover()
	_opponent.model = _learner.model.duplicate() if _learner.model else null
	if await _opponent.prepare_async() and board == table.board and _opponent.decide([mover]):
		_view.chances = mover.get_action_probabilities("column")


func _on_new_game_pressed() -> void:
	%Thinking.stop()
	_view.chances = []
	table.begin_game()
	_begin_turn()
	_save()


func _on_temperature_changed(temperature: float) -> void:
	_opponent.temperature = temperature
	%Difficulty.text = "Temperature %.1f: more is easier" % temperature


func _on_learner_progress(_iteration: int, _loss: float) -> void:
	%Plot.add_value(roundf(rating() - _first_rating))
	%Status.text = _learner.get_device_reason()


func _on_brain_failed(message: String) -> void:
	%Status.text = message


func _on_learn_toggled(is_on: bool) -> void:
	%Practice.process_mode = PROCESS_MODE_INHERIT if is_on else PROCESS_MODE_DISABLED


func _on_forget_pressed() -> void:
	_learner.model = null
	_earlier_gain = 0.0
	%Practice.games = 0
	%Plot.clear()
	for path: String in [MODEL_FILE, RECORD_FILE]:
		DirAccess.remove_absolute(path)
