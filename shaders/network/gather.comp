// Copies the rows of a dense table that a dense list of indices names.
//
// One invocation takes one element of the output. An index outside the table is clamped to it.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "arena.glsl"

layout(push_constant) uniform Push { uint count, result, table, rows, width, indices; uvec2 padding; };

void main() {
    uint index = GLOBAL;
    if (index < count) {
        uint row = min(uint(clamp(arena[indices + index / width], 0.0, 2e9)), rows - 1);
        arena[result + index] = arena[table + row * width + index % width];
    }
}
