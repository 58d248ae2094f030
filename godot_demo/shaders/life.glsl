#[compute]
#version 450
// One generation of Conway's Life on a torus, with an invocation for each cell.
// `cells` holds two boards, which take turns as the old one. Only `pixels` is ever read back.

layout(local_size_x = 8, local_size_y = 8) in;
layout(push_constant) uniform Push {
	ivec2 size;
	int generation;
};
layout(std430, binding = 0) buffer Cells { int cells[]; };
layout(std430, binding = 1) buffer Pixels { uint pixels[]; };

const vec4 EMPTY = vec4(0.04, 0.05, 0.08, 1);
const vec4 TRAIL = vec4(0.16, 0.34, 0.7, 1);
const vec4 ALIVE = vec4(1, 0.82, 0.45, 1);

int index(ivec2 at, int board) {
	at = (at + size) % size;
	return (board * size.y + at.y) * size.x + at.x;
}

void main() {
	ivec2 at = ivec2(gl_GlobalInvocationID.xy);
	int old = generation % 2;
	int was = cells[index(at, old)];
	int neighbours = -was;
	for (int i = 0; i < 9; i++) {
		neighbours += cells[index(at + ivec2(i % 3, i / 3) - 1, old)];
	}
	bool lives = neighbours == 3 || (neighbours == 2 && was == 1);
	cells[index(at, 1 - old)] = int(lives);
	vec4 faded = mix(unpackUnorm4x8(pixels[index(at, 0)]), EMPTY, generation == 0 ? 1.0 : 0.12);
	pixels[index(at, 0)] = packUnorm4x8(lives ? ALIVE : was == 1 ? TRAIL : faded);
}
