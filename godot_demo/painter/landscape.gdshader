// Mountains over a lake, lit by a sun that the player moves.
shader_type canvas_item;

uniform vec2 sun = vec2(0.62, 0.36);

const float SHORE = 0.68;
const vec2 ASPECT = vec2(16.0 / 9.0, 1.0);

float ridge(float x, float seed) {
	float peaks = abs(fract(x * 1.7 + seed) - 0.5) + 0.45 * abs(fract(x * 4.3 + seed * 2.0) - 0.5);
	return peaks + 0.1 * sin(x * 5.0 + seed * 9.0);
}

vec3 land(vec2 at) {
	float dusk = smoothstep(0.05, 0.5, sun.y);
	vec3 zenith = mix(vec3(0.16, 0.45, 0.85), vec3(0.17, 0.12, 0.42), dusk);
	vec3 haze = mix(vec3(0.75, 0.92, 0.98), vec3(1.0, 0.5, 0.36), dusk);
	vec3 colour = mix(zenith, haze, smoothstep(0.0, 0.55, at.y));
	float reach = length((at - sun) * ASPECT);
	colour += vec3(0.5, 0.32, 0.12) * exp(-5.0 * reach);
	colour = mix(vec3(1.0, 0.96, 0.75), colour, smoothstep(0.108, 0.112, reach));
	for (float layer = 0.0; layer < 3.0; layer++) {
		float top = 0.55 + 0.065 * layer - (0.3 - 0.05 * layer) * ridge(at.x, 0.37 * layer + 0.9);
		vec3 rock = mix(mix(haze, zenith, 0.55), vec3(0.04, 0.07, 0.17), 0.15 + 0.38 * layer);
		colour = mix(colour, rock, smoothstep(top - 0.002, top + 0.002, at.y));
	}
	return colour;
}

void fragment() {
	float depth = UV.y - SHORE;
	vec2 mirrored = vec2(UV.x + 0.04 * depth * sin(depth * 110.0 + TIME), SHORE - 1.5 * depth);
	vec3 water = mix(land(mirrored), vec3(0.1, 0.3, 0.5), 0.3);
	COLOR = vec4(depth < 0.0 ? land(UV) : water, 1.0);
}
