// product.comp with cooperative matrices. The operands become float16 as their tiles load.
//
// A workgroup's teams are HIGH by WIDE, and each keeps DOWN by ALONG matrices of sums.
//
// variant: SUBGROUPS GROUP=256
// variant short: SUBGROUPS GROUP=256 SHORT
// variant weights: SUBGROUPS GROUP=256 WEIGHTS
// variant weights_short: SUBGROUPS GROUP=256 WEIGHTS SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define QUADS
#define STORED_ID 68
#include "matrices.glsl"
#include "arena.glsl"
#include "operands.glsl"

layout(constant_id = 66) const uint SIDE = 16;
layout(constant_id = 67) const uint TEAM_SIZE = 32;

const uint TILE_ROWS = SIDE * DOWN * HIGH, TILE_COLUMNS = SIDE * ALONG * WIDE;
const uint LEFT_QUADS = DEPTH * TILE_ROWS / 4, RIGHT_QUADS = DEPTH * TILE_COLUMNS / 4;
// A tile stays the way round that it lay in memory. The odd pitch spreads it over the banks.
#define PITCH(across, along_depth) ((along_depth ? DEPTH : across) / 8 | 1)
#define SIZE(across, along_depth) ((along_depth ? across : DEPTH) * PITCH(across, along_depth))
const uint RIGHT = SIZE(TILE_ROWS, LEFT_ALONG_DEPTH), END = RIGHT + SIZE(TILE_COLUMNS, RIGHT_ALONG_DEPTH);
const uint SQUARE = SIDE * SIDE, RESULTS = TEAMS * SQUARE / 4;

// Both operands' tiles, and at the end one matrix of sums for each team.
shared uvec4 tiles[END > RESULTS ? END : RESULTS];

// Where a depth and a place across a tile lie, in float16s.
uint place_of(uvec2 at, uint across, bool along_depth) {
    at = along_depth ? at.yx : at;
    return at.x * 8 * PITCH(across, along_depth) + at.y;
}

void shelve(uint start, uint quad, uint across, bool along_depth, vec4 value) {
    uint place = place_of(spot(quad, across, along_depth), across, along_depth);
    uvec2 pairs = HALVES(value);
    tiles[start + place / 8][place / 4 % 2 * 2] = pairs.x;
    tiles[start + place / 8][place / 4 % 2 * 2 + 1] = pairs.y;
}

void main() {
    uint across = (columns + TILE_COLUMNS - 1) / TILE_COLUMNS, down = (rows + TILE_ROWS - 1) / TILE_ROWS;
    uint layer = WORKGROUP / (across * down), part = gl_WorkGroupID.z;
    if (layer >= stack) {
        return;
    }
    uint top = WORKGROUP / across % down * TILE_ROWS, side = WORKGROUP % across * TILE_COLUMNS;
    uint y = TEAM / WIDE * DOWN * SIDE, x = TEAM % WIDE * ALONG * SIDE;
    uint begin = part * part_depth, end = min(depth, begin + part_depth);
    Sums sums[DOWN * ALONG];
    vec4 lefts[8], rights[8];
    [[unroll]] for (uint i = 0; i < DOWN * ALONG; ++i) {
        sums[i] = Sums(0.0);
    }
    // Each turn asks for the next tiles, and multiplies the last ones while those arrive.
    for (uint first = begin;; first += DEPTH) {
        if (first < end) {
            [[unroll]] for (uint i = 0; i * GROUP < LEFT_QUADS; ++i) {
                uvec2 at = spot((i * GROUP + LOCAL) % LEFT_QUADS, TILE_ROWS, LEFT_ALONG_DEPTH);
                lefts[i] = left_quad(layer, top + at.y, first + at.x, end);
            }
            [[unroll]] for (uint i = 0; i * GROUP < RIGHT_QUADS; ++i) {
                uvec2 at = spot((i * GROUP + LOCAL) % RIGHT_QUADS, TILE_COLUMNS, RIGHT_ALONG_DEPTH);
                rights[i] = right_quad(layer, side + at.y, first + at.x, end);
            }
        }
        if (first > begin) {
            [[unroll]] for (uint k = 0; k < DEPTH; k += SIDE) {
                Right b[ALONG];
                [[unroll]] for (uint j = 0; j < ALONG; ++j) {
                    uint at = RIGHT + place_of(uvec2(k, x + j * SIDE), TILE_COLUMNS, RIGHT_ALONG_DEPTH) / 8;
                    if (RIGHT_ALONG_DEPTH) {
                        coopMatLoad(b[j], tiles, at, PITCH(TILE_COLUMNS, true), BY_COLUMNS);
                    } else {
                        coopMatLoad(b[j], tiles, at, PITCH(TILE_COLUMNS, false), BY_ROWS);
                    }
                }
                [[unroll]] for (uint i = 0; i < DOWN; ++i) {
                    Left a;
                    uint at = place_of(uvec2(k, y + i * SIDE), TILE_ROWS, LEFT_ALONG_DEPTH) / 8;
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
            barrier();
        }
        if (first >= end) {
            break;
        }
        [[unroll]] for (uint i = 0; i * GROUP < LEFT_QUADS; ++i) {
            if (i * GROUP + LOCAL < LEFT_QUADS) {
                shelve(0, i * GROUP + LOCAL, TILE_ROWS, LEFT_ALONG_DEPTH, lefts[i]);
            }
        }
        [[unroll]] for (uint i = 0; i * GROUP < RIGHT_QUADS; ++i) {
            if (i * GROUP + LOCAL < RIGHT_QUADS) {
                shelve(RIGHT, i * GROUP + LOCAL, TILE_COLUMNS, RIGHT_ALONG_DEPTH, rights[i]);
            }
        }
        barrier();
    }
    [[dont_unroll]] for (uint pass = 0; pass < DOWN * ALONG; ++pass) {
        [[unroll]] for (uint own = 0; own < DOWN * ALONG; ++own) {
            if (own == pass) {
                coopMatStore(sums[own], tiles, TEAM * SQUARE / 4, SIDE / 4, BY_ROWS);
            }
        }
        subgroupBarrier();
        // A store would hold up the loads after it, so four chains run before any is stored.
        [[dont_unroll]] for (uint done = 0; done < SQUARE; done += 4 * TEAM_SIZE) {
            float results[4];
            uint indices[4];
            bool inside[4];
            [[unroll]] for (uint i = 0; i < 4; ++i) {
                uint slot = done + i * TEAM_SIZE + gl_SubgroupInvocationID;
                uint row = top + y + pass / ALONG * SIDE + slot / SIDE;
                uint column = side + x + pass % ALONG * SIDE + slot % SIDE;
                inside[i] = all(bvec2(row < rows, column < columns));
                indices[i] = result_index(layer, min(row, rows - 1), min(column, columns - 1));
                results[i] = chain(indices[i], uintBitsToFloat(tiles[(TEAM * SQUARE + slot) / 4][slot % 4]));
            }
            [[unroll]] for (uint i = 0; i < 4; ++i) {
                if (inside[i]) {
                    arena[result + part * stack * rows * columns + indices[i]] = results[i];
                }
            }
        }
        subgroupBarrier();
    }
}
