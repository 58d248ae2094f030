// Multiplies a few rows by a matrix of weights, and applies a chain to the results. It reads each
// weight once, with no tiles, so its pace is that of memory. operands.glsl says where all lies.
//
// A workgroup has WIDE teams, whose HIGH lanes share out the depth. A team takes one column if the
// weights run along the depth, and otherwise four. Neighbouring invocations read neighbouring
// quads either way. There are DOWN rows.
//
// variant:
// variant short: SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define QUADS
#define WEIGHTS
#include "arena.glsl"
#include "operands.glsl"

#define MOST_ROWS 4
// The loads that a lane has in flight.
#define TOGETHER 4

shared vec4 partials[MOST_ROWS * GROUP];

void main() {
    uint lane = RIGHT_ALONG_DEPTH ? LOCAL % HIGH : LOCAL / WIDE;
    uint team = RIGHT_ALONG_DEPTH ? LOCAL / HIGH : LOCAL % WIDE;
    uint each = RIGHT_ALONG_DEPTH ? 1 : 4, stride = HIGH * 4 / each, side = WORKGROUP * WIDE * each;
    vec4 sums[MOST_ROWS];
    [[unroll]] for (uint row = 0; row < DOWN; ++row) {
        sums[row] = vec4(0);
    }
    for (uint first = lane * 4 / each; first < depth; first += TOGETHER * stride) {
        vec4 loaded[TOGETHER];
        [[unroll]] for (uint i = 0; i < TOGETHER; ++i) {
            loaded[i] = right_quad(0, side + team * each, first + i * stride, depth);
        }
        [[unroll]] for (uint i = 0; i < TOGETHER; ++i) {
            uint k = first + i * stride;
            [[unroll]] for (uint row = 0; row < DOWN; ++row) {
                vec4 x = RIGHT_ALONG_DEPTH ? left_quad(0, row, k, depth)
                                           : vec4(read_if(k < depth, left + left_index(0, row, k)));
                sums[row] = fma(x, loaded[i], sums[row]);
            }
        }
    }
    [[unroll]] for (uint row = 0; row < DOWN; ++row) {
        partials[(row * HIGH + lane) * WIDE + team] = sums[row];
    }
    barrier();
    uint row = LOCAL / (WIDE * each), place = LOCAL % (WIDE * each), column = side + place;
    if (row < DOWN && column < columns) {
        vec4 total = vec4(0);
        for (uint other = 0; other < HIGH; ++other) {
            total += partials[(row * HIGH + other) * WIDE + place / each];
        }
        vec2 pair = RIGHT_ALONG_DEPTH ? total.xy + total.zw : place % 4 < 2 ? total.xy : total.zw;
        float sum = RIGHT_ALONG_DEPTH ? pair.x + pair.y : place % 2 == 0 ? pair.x : pair.y;
        arena[result + row * columns + column] = chain(row * columns + column, sum);
    }
}
