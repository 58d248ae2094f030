// A convolution's gradient for the filters, in float32. staged.glsl describes the operands, and
// staged_product.glsl the product. Here `columns` counts blocks of 4 too.
//
// An invocation keeps DOWN by ALONG blocks of 4 by 4, whose taps are neighbours in one row, and loads
// straight from the arena. Four invocations share each such tile, and take RUNS cells each in turn.
// The tiles are numbered down a band of HIGH, along, by band and then by part.
//
// variant:
// variant short: SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define SIZED
#include "arena.glsl"

// Each invocation's room for a block is odd, which spreads them over the banks.
#define TILE_CHUNKS (GROUP * 5)
#include "staged_product.glsl"

const uint SLICES = 4, LANES = GROUP / SLICES;

void main() {
    uint across = columns / ALONG, tiles_a_part = (rows + DOWN - 1) / DOWN * across;
    uint lane = LOCAL % LANES, slice = LOCAL / LANES, asked = WORKGROUP * LANES + lane;
    uint part = asked / tiles_a_part, tile = asked % tiles_a_part;
    uint top = (tile / HIGH / across * HIGH + tile % HIGH) * DOWN, side = tile / HIGH % across * ALONG;
    uint begin = 4 * part * part_depth, end = min(4 * depth, begin + 4 * part_depth), tap = side % TAPS;
    uint images = FIRST_CHUNK(right) + side / TAPS * pitch + MARGIN;
    images += tap / TAPS_X * GAP_Y * CELLS_X + tap % TAPS_X * GAP_X;
    mat4 blocks[DOWN * ALONG];
    [[unroll]] for (uint i = 0; i < DOWN * ALONG; ++i) {
        blocks[i] = mat4(0);
    }
    [[dont_unroll]] for (uint first = begin + slice * RUNS; first < end; first += SLICES * RUNS) {
        [[unroll]] for (uint run = 0; run < RUNS; ++run) {
            [[unroll]] for (uint i = 0; i < DOWN; ++i) {
                vec4 a = quads[FIRST_CHUNK(left) + min(top + i, rows - 1) * pitch + MARGIN + first + run];
                [[unroll]] for (uint j = 0; j < ALONG; ++j) {
                    vec4 b = quads[images + first + (run + j * GAP_X)];
                    [[unroll]] for (uint n = 0; n < 4; ++n) {
                        blocks[i * ALONG + j][n] = fma(a, vec4(b[n]), blocks[i * ALONG + j][n]);
                    }
                }
            }
        }
    }
    // Each slice adds up one column of each block.
    [[dont_unroll]] for (uint pass = 0; pass < DOWN * ALONG; ++pass) {
        [[unroll]] for (uint own = 0; own < 4 * DOWN * ALONG; ++own) {
            if (own / 4 == pass) {
                tiles[LOCAL * 5 + own % 4] = floatBitsToUint(blocks[own / 4][own % 4]);
            }
        }
        barrier();
        vec4 found[1] = {vec4(0)};
        [[unroll]] for (uint other = 0; other < SLICES; ++other) {
            found[0] += uintBitsToFloat(tiles[(other * LANES + lane) * 5 + slice]);
        }
        uint row = begin < end ? top + pass / ALONG : rows;
        store_quads(found, 4 * row, 0, 4 * (side + pass % ALONG) + slice, part);
        barrier();
    }
}
