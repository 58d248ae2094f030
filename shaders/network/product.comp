// Multiplies (rows, depth) matrices by (depth, columns) ones, and applies a chain to the results.
// There is a pair for each layer of the stack: a matrix of a batch, or a group of a convolution.
// operands.glsl says where their elements lie.
//
// A workgroup takes one tile of one layer over one part of the depth, which z picks. Each part has
// its own copy of the output, for a later dispatch to sum. Its invocations form SLICES teams of
// HIGH by WIDE, which share out the depth. Each keeps DOWN by ALONG blocks of 4 by 4 in registers.
//
// variant:
// variant short: SHORT
// variant weights: WEIGHTS
// variant weights_short: WEIGHTS SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define QUADS
#include "arena.glsl"
#include "operands.glsl"

const uint SLICES = GROUP / (HIGH * WIDE), TILE_ROWS = 4 * DOWN * HIGH, TILE_COLUMNS = 4 * ALONG * WIDE;
// The odd pitches spread a tile's planes over the banks of shared memory.
const uint LEFT_PITCH = TILE_ROWS / 4 + 1, RIGHT_PITCH = TILE_COLUMNS / 4 + 1, RIGHT = DEPTH * LEFT_PITCH;
const uint LEFT_QUADS = DEPTH * TILE_ROWS / 4, RIGHT_QUADS = DEPTH * TILE_COLUMNS / 4;

const uint TOGETHER = SLICES > 4 ? 16 / SLICES : 4;

// Both operands' tiles, and at the end the result's. Four planes in a row hold a 4 by 4 block,
// which stays the way round that it lay in memory.
shared vec4 tiles[1024];

uint shelf(uvec2 at, uint pitch) {
    return (at.x + at.y % 4) * pitch + at.y / 4;
}

mat4 block(uint first, uint pitch) {
    return mat4(tiles[first], tiles[first + pitch], tiles[first + 2 * pitch], tiles[first + 3 * pitch]);
}

void main() {
    uint across = (columns + TILE_COLUMNS - 1) / TILE_COLUMNS, down = (rows + TILE_ROWS - 1) / TILE_ROWS;
    uint layer = WORKGROUP / (across * down), part = gl_WorkGroupID.z;
    if (layer >= stack) {
        return;
    }
    uint top = WORKGROUP / across % down * TILE_ROWS, side = WORKGROUP % across * TILE_COLUMNS;
    uint x = LOCAL % WIDE, y = LOCAL / WIDE % HIGH, slice = LOCAL / (HIGH * WIDE);
    uint begin = part * part_depth, end = min(depth, begin + part_depth);
    vec4 sums[16], lefts[4], rights[4];
    [[unroll]] for (uint i = 0; i < 4 * DOWN * ALONG; ++i) {
        sums[i] = vec4(0);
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
            [[unroll]] for (uint turn = 0; turn < DEPTH / 4 / SLICES; ++turn) {
                uint k = 4 * (turn * SLICES + slice);
                [[unroll]] for (uint j = 0; j < ALONG; ++j) {
                    mat4 b = block(RIGHT + k * RIGHT_PITCH + j * WIDE + x, RIGHT_PITCH);
                    b = RIGHT_ALONG_DEPTH ? transpose(b) : b;
                    [[unroll]] for (uint i = 0; i < DOWN; ++i) {
                        mat4 a = block(k * LEFT_PITCH + i * HIGH + y, LEFT_PITCH);
                        a = LEFT_ALONG_DEPTH ? a : transpose(a);
                        [[unroll]] for (uint row = 0; row < 4; ++row) {
                            uint own = (i * ALONG + j) * 4 + row;
                            sums[own] = add_products(sums[own], a[row], b);
                        }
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
                tiles[shelf(spot(i * GROUP + LOCAL, TILE_ROWS, LEFT_ALONG_DEPTH), LEFT_PITCH)] = lefts[i];
            }
        }
        [[unroll]] for (uint i = 0; i * GROUP < RIGHT_QUADS; ++i) {
            if (i * GROUP + LOCAL < RIGHT_QUADS) {
                uvec2 at = spot(i * GROUP + LOCAL, TILE_COLUMNS, RIGHT_ALONG_DEPTH);
                tiles[RIGHT + shelf(at, RIGHT_PITCH)] = rights[i];
            }
        }
        barrier();
    }
    // Going through shared memory sums the slices, and lets one copy of the chain serve all blocks.
    [[dont_unroll]] for (uint pass = 0; pass < DOWN * ALONG; ++pass) {
        [[unroll]] for (uint own = 0; own < 4 * DOWN * ALONG; ++own) {
            if (own / 4 == pass) {
                tiles[((slice * HIGH + y) * 4 + own % 4) * WIDE + x] = sums[own];
            }
        }
        barrier();
        uint first_row = top + pass / ALONG * 4 * HIGH, first_column = side + pass % ALONG * 4 * WIDE;
        // A store would hold up the loads after it, so a few chains run before any is stored.
        [[dont_unroll]] for (uint turn = 0; turn < 16 / SLICES; turn += TOGETHER) {
            float results[4];
            uint indices[4];
            bool inside[4];
            [[unroll]] for (uint i = 0; i < TOGETHER; ++i) {
                uint slot = (turn + i) * GROUP + LOCAL;
                uint row = first_row + slot / (4 * WIDE), column = first_column + slot % (4 * WIDE);
                float sum = 0.0;
                [[unroll]] for (uint team = 0; team < SLICES; ++team) {
                    vec4 quad = tiles[team * 4 * HIGH * WIDE + slot / 4];
                    vec2 pair = slot % 4 < 2 ? quad.xy : quad.zw;
                    sum += slot % 2 == 0 ? pair.x : pair.y;
                }
                inside[i] = all(bvec2(row < rows, column < columns));
                indices[i] = result_index(layer, min(row, rows - 1), min(column, columns - 1));
                results[i] = chain(indices[i], sum);
            }
            [[unroll]] for (uint i = 0; i < TOGETHER; ++i) {
                if (inside[i]) {
                    arena[result + part * stack * rows * columns + indices[i]] = results[i];
                }
            }
        }
        barrier();
    }
}
