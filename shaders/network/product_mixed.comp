// product.comp with cooperative matrices. The operands become float16 as their tiles load.
//
// A workgroup's teams form SLICES of HIGH by WIDE, which share out the depth. Each team keeps DOWN by
// ALONG matrices of sums.
//
// variant: SUBGROUPS
// variant short: SUBGROUPS SHORT
// variant weights: SUBGROUPS WEIGHTS
// variant weights_short: SUBGROUPS WEIGHTS SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "matrices.glsl"
#define SIZED
#include "arena.glsl"
#include "operands.glsl"

const uint TILE_ROWS = SIDE * DOWN * HIGH, TILE_COLUMNS = SIDE * ALONG * WIDE;
// A tile stays the way round that it lay in memory. The odd pitch spreads it over the banks.
#define PITCH(across, along_depth) ((along_depth ? DEPTH : across) / 8 | 1)
#define ROOM(across, along_depth) ((along_depth ? across : DEPTH) * PITCH(across, along_depth))
const uint RIGHT_START = ROOM(TILE_ROWS, LEFT_ALONG_DEPTH);
const uint TILE_QUADS = RIGHT_START + ROOM(TILE_COLUMNS, RIGHT_ALONG_DEPTH);

#include "tiles.glsl"

// The operands' tiles, and at the end one matrix of sums from each team.
shared uvec4 tiles[SHARED];
Sums sums[DOWN * ALONG];

const uint SLICES = TEAMS / (HIGH * WIDE);
#define SLICE (SLICES > 1 ? TEAM / (HIGH * WIDE) : 0)
#define Y (TEAM / WIDE % HIGH * DOWN * SIDE)
#define X (TEAM % WIDE * ALONG * SIDE)

// Where a depth and a place across a tile lie, in float16s.
uint place_of(uvec2 at, uint across, bool along_depth) {
    at = along_depth ? at.yx : at;
    return at.x * 8 * PITCH(across, along_depth) + at.y;
}

void shelve(uint tile, const uint side, uvec2 at, vec4 quad) {
    uint place = side == LEFT ? place_of(at, TILE_ROWS, LEFT_ALONG_DEPTH) : place_of(at, TILE_COLUMNS, RIGHT_ALONG_DEPTH);
    uvec2 pairs = PLAIN_HALVES(quad);
    tiles[tile + side * RIGHT_START + place / 8][place / 4 % 2 * 2] = pairs.x;
    tiles[tile + side * RIGHT_START + place / 8][place / 4 % 2 * 2 + 1] = pairs.y;
}

void multiply(uint tile) {
    [[unroll]] for (uint turn = 0; turn < DEPTH / SIDE / SLICES; ++turn) {
        uint k = (turn * SLICES + SLICE) * SIDE;
        Right b[ALONG];
        [[unroll]] for (uint j = 0; j < ALONG; ++j) {
            uint at = tile + RIGHT_START + place_of(uvec2(k, X + j * SIDE), TILE_COLUMNS, RIGHT_ALONG_DEPTH) / 8;
            if (RIGHT_ALONG_DEPTH) {
                coopMatLoad(b[j], tiles, at, PITCH(TILE_COLUMNS, true), BY_COLUMNS);
            } else {
                coopMatLoad(b[j], tiles, at, PITCH(TILE_COLUMNS, false), BY_ROWS);
            }
        }
        [[unroll]] for (uint i = 0; i < DOWN; ++i) {
            Left a;
            uint at = tile + place_of(uvec2(k, Y + i * SIDE), TILE_ROWS, LEFT_ALONG_DEPTH) / 8;
            if (LEFT_ALONG_DEPTH) {
                coopMatLoad(a, tiles, at, PITCH(TILE_ROWS, true), BY_ROWS);
            } else {
                coopMatLoad(a, tiles, at, PITCH(TILE_ROWS, false), BY_COLUMNS);
            }
            [[unroll]] for (uint j = 0; j < ALONG; ++j) {
                sums[i * ALONG + j] = coopMatMulAdd(a, b[j], sums[i * ALONG + j]);
            }
        }
    }
}

void wait_for_slices() {
    if (SLICES > 1) {
        barrier();
    } else {
        subgroupBarrier();
    }
}

void main() {
    if (!find_tile()) {
        return;
    }
    [[unroll]] for (uint i = 0; i < DOWN * ALONG; ++i) {
        sums[i] = Sums(0.0);
    }
    multiply_part();
    barrier();
    const uint SQUARE_QUADS = SIDE * SIDE / 4, EACH = DIVIDE_UP(SQUARE_QUADS, TEAM_SIZE);
    [[dont_unroll]] for (uint pass = 0; pass < DOWN * ALONG; ++pass) {
        Results results[EACH];
        [[unroll]] for (uint n = 0; n < EACH; ++n) {
            uint place = 4 * (n * TEAM_SIZE + gl_SubgroupInvocationID);
            results[n] = results_at(Y + pass / ALONG * SIDE + place / SIDE, X + pass % ALONG * SIDE + place % SIDE);
        }
        [[unroll]] for (uint own = 0; own < DOWN * ALONG; ++own) {
            if (own == pass) {
                coopMatStore(sums[own], tiles, TEAM * SQUARE_QUADS, SIDE / 4, BY_ROWS);
            }
        }
        wait_for_slices();
        [[unroll]] for (uint n = 0; n < EACH; ++n) {
            if (n % SLICES == SLICE) {
                vec4 sum = vec4(0);
                [[unroll]] for (uint slice = 0; slice < SLICES; ++slice) {
                    uint team = slice * HIGH * WIDE + TEAM % (HIGH * WIDE);
                    sum += uintBitsToFloat(tiles[team * SQUARE_QUADS + n * TEAM_SIZE + gl_SubgroupInvocationID]);
                }
                // An operand beyond float16 makes its sums infinite, which tanh() would hide.
                uvec4 bits = floatBitsToUint(sum);
                bits = mix(bits, bits | 0x00400000u, equal(bits & 0x7f800000u, uvec4(0x7f800000u)));
                store_results(results[n], uintBitsToFloat(bits));
            }
        }
        wait_for_slices();
    }
}
