// Stores a (depth, width) matrix as float16, the way that rows_mixed.comp loads it fastest: in
// squares of `side`, down the depth first, each column by column, with zeros past the edges.
//
// One invocation makes one pair of numbers.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "arena.glsl"
#include "halves.glsl"
#include "operators.glsl"

layout(std430, binding = 0) buffer Pairs { uint pairs[]; };

layout(push_constant) uniform Push { uint count, result, side, depth, width, source, down, along; };

void main() {
    if (GLOBAL >= count) {
        return;
    }
    uint square = 2 * GLOBAL / (side * side), deep = (depth + side - 1) / side;
    uint row = square % deep * side + 2 * GLOBAL % side;
    uint column = square / deep * side + 2 * GLOBAL / side % side;
    vec2 pair = vec2(0);
    for (uint i = 0; i < 2; ++i) {
        if (row + i < depth && column < width) {
            pair[i] = to_half(arena[source + (row + i) * down + column * along]);
        }
    }
    pairs[result + GLOBAL] = spoilt(uvec2(packHalf2x16(pair))).x;
}
