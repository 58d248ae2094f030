// Multiplies (rows, depth) matrices by (depth, columns) ones, and applies a chain to the results.
// There is a pair for each layer of the stack: a matrix of a batch, or a group of a convolution.
// operands.glsl says where their elements lie, and tiles.glsl which a workgroup takes.
//
// A workgroup's invocations form SLICES teams of HIGH by WIDE, which share out the depth. Each keeps
// DOWN by ALONG blocks of 4 by 4 in registers.
//
// variant:
// variant short: SHORT
// variant weights: WEIGHTS
// variant weights_short: WEIGHTS SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define SIZED
#include "arena.glsl"
#include "operands.glsl"

const uint SLICES = GROUP / (HIGH * WIDE), TILE_ROWS = 4 * DOWN * HIGH, TILE_COLUMNS = 4 * ALONG * WIDE;
// In shared memory, four planes hold a band of 4 by 4 blocks, which stay the way round that they lay
// in memory. The padding after each plane and each band spreads them over the banks.
#define PLANE(across) (across / 4 + 1)
#define BAND(across) (4 * PLANE(across) + (DEPTH == 16 ? 2 : 1))
const uint RIGHT_START = DEPTH / 4 * BAND(TILE_ROWS), TILE_QUADS = RIGHT_START + DEPTH / 4 * BAND(TILE_COLUMNS);

#include "tiles.glsl"

// The operands' tiles, and at the end one block of sums from each invocation.
shared vec4 tiles[SHARED];
vec4 sums[4 * DOWN * ALONG];

#define X (LOCAL % WIDE)
#define Y (LOCAL / WIDE % HIGH)
#define SLICE (LOCAL / (HIGH * WIDE))

void shelve(uint tile, const uint side, uvec2 at, vec4 quad) {
    uint across = side == LEFT ? TILE_ROWS : TILE_COLUMNS;
    tiles[tile + side * RIGHT_START + at.x / 4 * BAND(across) + (at.x + at.y) % 4 * PLANE(across) + at.y / 4] = quad;
}

mat4 block(uint first, uint pitch) {
    return mat4(tiles[first], tiles[first + pitch], tiles[first + 2 * pitch], tiles[first + 3 * pitch]);
}

void multiply(uint tile) {
    [[unroll]] for (uint turn = 0; turn < DEPTH / 4 / SLICES; ++turn) {
        uint band = turn * SLICES + SLICE;
        [[unroll]] for (uint j = 0; j < ALONG; ++j) {
            mat4 b = block(tile + RIGHT_START + band * BAND(TILE_COLUMNS) + j * WIDE + X, PLANE(TILE_COLUMNS));
            b = RIGHT_ALONG_DEPTH ? transpose(b) : b;
            [[unroll]] for (uint i = 0; i < DOWN; ++i) {
                mat4 a = block(tile + band * BAND(TILE_ROWS) + i * HIGH + Y, PLANE(TILE_ROWS));
                a = LEFT_ALONG_DEPTH ? a : transpose(a);
                [[unroll]] for (uint row = 0; row < 4; ++row) {
                    uint own = (i * ALONG + j) * 4 + row;
                    sums[own] = add_products(sums[own], a[row], b);
                }
            }
        }
    }
}

void main() {
    if (!find_tile()) {
        return;
    }
    [[unroll]] for (uint i = 0; i < 4 * DOWN * ALONG; ++i) {
        sums[i] = vec4(0);
    }
    multiply_part();
    // Going through shared memory sums the slices, and lets one copy of the chain serve all blocks.
    // A pass takes one block from each invocation, which makes PASS_QUADS of results.
    const uint PASS_QUADS = 4 * HIGH * WIDE, TURNS = DIVIDE_UP(PASS_QUADS, GROUP);
    [[dont_unroll]] for (uint turn = 0; turn < DOWN * ALONG * TURNS; ++turn) {
        uint pass = turn / TURNS, quad = (turn % TURNS * GROUP + LOCAL) % PASS_QUADS;
        Results results = results_at(pass / ALONG * 4 * HIGH + quad / WIDE, 4 * (pass % ALONG * WIDE + quad % WIDE));
        if (turn % TURNS == 0) {
            barrier();
            [[unroll]] for (uint own = 0; own < 4 * DOWN * ALONG; ++own) {
                if (own / 4 == pass) {
                    tiles[SLICE * PASS_QUADS + (4 * Y + own % 4) * WIDE + X] = sums[own];
                }
            }
            barrier();
        }
        if (PASS_QUADS >= GROUP || LOCAL < PASS_QUADS) {
            vec4 sum = tiles[quad];
            [[unroll]] for (uint slice = 1; slice < SLICES; ++slice) {
                sum += tiles[slice * PASS_QUADS + quad];
            }
            store_results(results, sum);
        }
    }
}
