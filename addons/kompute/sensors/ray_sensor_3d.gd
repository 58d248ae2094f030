@tool
@icon("../icons/ray_sensor_3d.svg")
class_name KomputeRaySensor3D
extends "physics_sensor_3d.gd"
## A fan of rays that tells a [KomputeAgent] how near things are, and what they are.
##
## Make it a child of the agent, or list it in [member KomputeAgent.sensors]. It looks along its
## -Z axis. Each ray gives a nearness, from 0 for nothing in reach to 1 for touching, and then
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
## The number of fans, from top to bottom. To aim them at the ground, tilt the node.
@export_range(1, 16, 1, "or_greater") var row_count := 1:
	set(value):
		row_count = maxi(value, 1)
		_rays = null
## The angle from the top fan to the bottom one.
@export_range(0.0, 180.0, 0.1, "degrees") var vertical_spread_degrees := 30.0:
	set(value):
		vertical_spread_degrees = value
		_rays = null
## How far the rays reach. The node's scale does not change it.
@export_range(0.1, 100.0, 0.1, "or_greater", "suffix:m") var length := 10.0:
	set(value):
		length = maxf(value, 0.001)
		_rays = null
## Gives the rays thickness, so that small things do not slip between them. It takes longer.
@export_range(0.0, 2.0, 0.01, "or_greater", "suffix:m") var radius := 0.0:
	set(value):
		radius = maxf(value, 0.0)
		_rays = null

var _rays: Rays


## The name under which the brain knows its numbers.
func get_observation_name() -> String:
	return Mount.observation_name(self, "rays")


## The count of its numbers.
func get_observation_shape() -> PackedInt32Array:
	return [ray_count * row_count * (1 + groups.size())]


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
		var ends := PackedVector3Array()
		for down in Rays.fan(row_count, vertical_spread_degrees):
			for right in Rays.fan(ray_count, spread_degrees):
				ends.append(Basis.from_euler(Vector3(-down, -right, 0)) * Vector3.FORWARD * length)
		var ball := SphereShape3D.new() if radius else null
		if ball:
			ball.radius = radius
		_rays = Rays.new(ends, ball)
	return _rays
