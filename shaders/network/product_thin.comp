// Multiplies a few rows by a matrix of weights, and applies a chain to the results. It has no tiles
// in shared memory, so many loads are in flight at once. operands.glsl says where all lies.
//
// A workgroup takes DOWN rows, and has WIDE teams that each take four columns. A team's HIGH lanes
// share out the depth in blocks of 4 by 4 weights, and each asks for ALONG blocks at a time.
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

// The lanes' sums become one in two rounds, by way of PARTS for each quad of results.
const uint CELLS = DOWN * WIDE, PARTS = GROUP / CELLS > 8 ? 8 : GROUP / CELLS;

shared vec4 partials[DOWN * GROUP];

// As right_quad, but with no branch around the load, behind which the next would have to wait.
vec4 streamed_quad(uint column, uint k) {
    if (RIGHT_ALIGNED == 0) {
        return right_quad(0, column, k, depth);
    }
    bool wanted = all(bvec2(column < columns, k < depth));
    vec4 quad = weight_quad(right + right_index(0, column, k) * uint(wanted));
    return mix(vec4(0), quad, bvec4(wanted));
}

void main() {
    // Neighbouring invocations read neighbouring weights.
    uint lane = RIGHT_ALONG_DEPTH ? LOCAL % HIGH : LOCAL / WIDE;
    uint team = RIGHT_ALONG_DEPTH ? LOCAL / HIGH : LOCAL % WIDE;
    uint down = (rows + DOWN - 1) / DOWN, top = WORKGROUP % down * DOWN, side = WORKGROUP / down * 4 * WIDE;
    vec4 sums[DOWN];
    [[unroll]] for (uint row = 0; row < DOWN; ++row) {
        sums[row] = vec4(0);
    }
    for (uint first = 4 * lane; first < depth; first += 4 * ALONG * HIGH) {
        mat4 blocks[ALONG];
        [[unroll]] for (uint turn = 0; turn < ALONG; ++turn) {
            uvec2 at = uvec2(side + 4 * team, first + 4 * turn * HIGH);
            [[unroll]] for (uint i = 0; i < 4; ++i) {
                uvec2 own = at + (RIGHT_ALONG_DEPTH ? uvec2(i, 0) : uvec2(0, i));
                blocks[turn][i] = streamed_quad(own.x, own.y);
            }
        }
        [[unroll]] for (uint turn = 0; turn < ALONG; ++turn) {
            mat4 block = RIGHT_ALONG_DEPTH ? transpose(blocks[turn]) : blocks[turn];
            [[unroll]] for (uint row = 0; row < DOWN; ++row) {
                sums[row] = add_products(sums[row], left_quad(0, top + row, first + 4 * turn * HIGH, depth), block);
            }
        }
    }
    [[unroll]] for (uint row = 0; row < DOWN; ++row) {
        partials[lane * CELLS + row * WIDE + team] = sums[row];
    }
    barrier();
    if (LOCAL < CELLS * PARTS) {
        vec4 sum = partials[LOCAL];
        [[unroll]] for (uint other = 1; other < HIGH / PARTS; ++other) {
            sum += partials[other * PARTS * CELLS + LOCAL];
        }
        partials[LOCAL] = sum;
    }
    barrier();
    uint cell = LOCAL / 4, row = top + cell / WIDE, column = side + LOCAL % (4 * WIDE);
    if (all(bvec3(cell < CELLS, row < rows, column < columns))) {
        vec4 total = partials[cell];
        [[unroll]] for (uint part = 1; part < PARTS; ++part) {
            total += partials[part * CELLS + cell];
        }
        vec2 pair = LOCAL % 4 < 2 ? total.xy : total.zw;
        arena[result + row * columns + column] = chain(row * columns + column, LOCAL % 2 == 0 ? pair.x : pair.y);
    }
}
