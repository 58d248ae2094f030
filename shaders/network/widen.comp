// Widens weights into the arena: `count` in a row from `first`, or if GATHERS, the rows of a table
// that a dense list of indices names. An index outside the table is clamped to it.
//
// One invocation takes one element of the output.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "arena.glsl"

layout(push_constant) uniform Push { uint count, result, first, rows, width, indices, SCALES_AT, ZEROS_AT; };

layout(constant_id = 0) const uint GATHERS = 0;

#define WEIGHT_ID 1
#include "weights.glsl"

void main() {
    uint index = GLOBAL, place = index;
    if (index >= count) {
        return;
    }
    if (GATHERS != 0) {
        uint row = min(uint(clamp(arena[indices + index / width], 0.0, 2e9)), rows - 1);
        place = row * width + index % width;
    }
    arena[result + index] = weight(first + place);
}
