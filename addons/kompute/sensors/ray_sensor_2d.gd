@tool
@icon("../icons/ray_sensor_2d.svg")
class_name KomputeRaySensor2D
extends "physics_sensor_2d.gd"
## A fan of rays that tells a [KomputeAgent] how near things are, and what they are.
##
## Make it a child of the agent, or list it in [member KomputeAgent.sensors]. It looks along its
## +X axis. Each ray gives a nearness, from 0 for nothing in reach to 1 for touching, and then
## for each of [member groups] a 1 if what it hit is in that group.

const Rays := preload("rays.gd")

## The number of rays, from left to right.
@export_range(1, 64, 1, "or_greater") var ray_count := 9:
	set(value):
		ray_count = maxi(value, 1)
		_rays = null
## The angle from the first ray to the last. At 360 they go evenly all the way round.
@export_range(0.0, 360.0, 0.1, "degrees") var spread_degrees := 120.0:
	set(value):
		spread_degrees = value
		_rays = null
## How far the rays reach. The node's scale does not change it.
@export_range(1.0, 2000.0, 1.0, "or_greater", "suffix:px") var length := 300.0:
	set(value):
		length = maxf(value, 0.001)
		_rays = null
## Gives the rays thickness, so that small things do not slip between them. It takes longer.
@export_range(0.0, 64.0, 0.1, "or_greater", "suffix:px") var radius := 0.0:
	set(value):
		radius = maxf(value, 0.0)
		_rays = null

var _rays: Rays


## The name under which the brain knows its numbers.
func get_observation_name() -> String:
	return Mount.observation_name(self, "rays")


## The count of its numbers.
func get_observation_shape() -> PackedInt32Array:
	return [ray_count * (1 + groups.size())]


## Casts the rays now, and returns their numbers, ray after ray.
func sense() -> PackedFloat32Array:
	if get_problem():
		return []
	var pose := _pose()
	return _fan().cast(_space(), pose, _filter)


func _lines() -> Lines:
	return _fan().lines()


func _fan() -> Rays:
	if not _rays:
		var ends := PackedVector2Array()
		for angle in Rays.fan(ray_count, spread_degrees):
			ends.append(Vector2.from_angle(angle) * length)
		var ball := CircleShape2D.new() if radius else null
		if ball:
			ball.radius = radius
		_rays = Rays.new(ends, ball)
	return _rays
