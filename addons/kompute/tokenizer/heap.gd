@tool
extends RefCounted
## A binary heap of integers, which gives up the smallest first.

var _items := PackedInt64Array()


func is_empty() -> bool:
	return _items.is_empty()


func push(item: int) -> void:
	var place := _items.size()
	_items.append(item)
	while place > 0 and _items[(place - 1) >> 1] > item:
		_items[place] = _items[(place - 1) >> 1]
		place = (place - 1) >> 1
	_items[place] = item


func pop() -> int:
	var smallest := _items[0]
	var count := _items.size() - 1
	var last := _items[count]
	var place := 0
	var child := 1
	while child < count:
		if child + 1 < count and _items[child + 1] < _items[child]:
			child += 1
		if last <= _items[child]:
			break
		_items[place] = _items[child]
		place = child
		child = 2 * place + 1
	_items[place] = last
	_items.resize(count)
	return smallest
