// Paints the decision regions from class probabilities on a coarse grid. A row of `chances` holds
// `class_count` texels for each grid place. Log-odds are linear in the place, so interpolating
// logarithms gives straight borders at any resolution.
shader_type canvas_item;

uniform sampler2D chances : filter_nearest;
uniform sampler2D crowd_picture : hint_default_transparent, filter_linear;
uniform vec3 palette[5];
uniform int class_count = 0;

const vec3 GROUND = vec3(0.07, 0.08, 0.115);

float log_chance(ivec2 place, int index) {
	return log(max(texelFetch(chances, ivec2(place.x * class_count + index, place.y), 0).r, 1e-30));
}

void fragment() {
	vec3 colour = GROUND;
	if (class_count > 0) {
		ivec2 last = textureSize(chances, 0) / ivec2(class_count, 1) - 1;
		ivec2 cell = min(ivec2(UV * vec2(last)), last - 1);
		vec2 within = UV * vec2(last) - vec2(cell);
		// Each holds a score and its slopes on screen, which give a border its width in pixels.
		vec3 best = vec3(-1e9);
		vec3 second = vec3(-1e9);
		vec3 winner = GROUND;
		for (int index = 0; index < class_count; index++) {
			float top = mix(log_chance(cell, index), log_chance(cell + ivec2(1, 0), index), within.x);
			float bottom = mix(
				log_chance(cell + ivec2(0, 1), index), log_chance(cell + 1, index), within.x);
			float score = mix(top, bottom, within.y);
			vec3 entry = vec3(score, dFdx(score), dFdy(score));
			if (score > best.x) {
				second = best;
				best = entry;
				winner = palette[index];
			} else if (score > second.x) {
				second = entry;
			}
		}
		float margin = best.x - second.x;
		colour = mix(GROUND, winner, 0.1 + 0.27 * (1.0 - exp(-0.45 * margin)));
		float pixel = max(length(best.yz - second.yz), 1e-6);
		colour = mix(colour, vec3(0.92), 0.6 * (1.0 - smoothstep(0.3, 1.5, margin / pixel)));
	}
	vec2 squares = UV * vec2(16.0, 12.0);
	vec2 to_line = abs(fract(squares + 0.5) - 0.5) / fwidth(squares);
	colour += 0.025 * (1.0 - min(min(to_line.x, to_line.y), 1.0));
	vec4 speck = texture(crowd_picture, UV);
	COLOR = vec4(colour * (1.0 - 0.7 * speck.a) + 0.7 * speck.rgb, 1.0);
}
