// A dark floor with a faint grid, which is lighter toward the middle.
shader_type spatial;

varying vec2 place;

void vertex() {
	place = VERTEX.xz;
}

void fragment() {
	vec2 to_line = abs(fract(place / 2.0 + 0.5) - 0.5) / fwidth(place / 2.0);
	float line = 1.0 - min(min(to_line.x, to_line.y), 1.0);
	vec3 ground = mix(vec3(0.03, 0.04, 0.075), vec3(0.012, 0.016, 0.032), length(place) / 16.0);
	ALBEDO = ground + line * vec3(0.015, 0.022, 0.04);
	ROUGHNESS = 0.9;
}
