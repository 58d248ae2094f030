// A convolution's gradient for the filters, with cooperative matrices. staged.glsl describes the
// operands, and staged_product.glsl the product.
//
// Teams load their operands straight from the arena, RUNS blocks of cells in a turn, and so never
// wait for each other. The tiles are numbered down, along and then by part, one for each team.
//
// variant: MIXED SUBGROUPS
// variant short: MIXED SUBGROUPS SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "matrices.glsl"
#define SIZED
#include "arena.glsl"

#define TILE_CHUNKS 0
#include "staged_product.glsl"

void main() {
    uint down = (rows + DOWN - 1) / DOWN, tiles_a_part = down * ((columns + ALONG - 1) / ALONG);
    uint asked = WORKGROUP * TEAMS + TEAM, part = asked / tiles_a_part, tile = asked % tiles_a_part;
    uint top = tile % down * DOWN, side = tile / down * ALONG;
    uint begin = part * part_depth, end = min(depth, begin + part_depth);
    [[unroll]] for (uint i = 0; i < DOWN * ALONG; ++i) {
        sums[i] = Sums(0.0);
    }
    [[dont_unroll]] for (uint first = begin; first < end; first += RUNS) {
        [[unroll]] for (uint run = 0; run < RUNS; ++run) {
            uint cell = MARGIN + (first + run) * SIDE;
            Right b[ALONG];
            [[unroll]] for (uint j = 0; j < ALONG; ++j) {
                uint column = min(side + j, columns - 1), tap = column % TAPS;
                uint at = column / TAPS * pitch + cell + tap / TAPS_X * GAP_Y * CELLS_X + tap % TAPS_X * GAP_X;
                coopMatLoad(b[j], chunks, FIRST_CHUNK(right) + at * ROW_CHUNKS, ROW_CHUNKS, BY_ROWS);
            }
            [[unroll]] for (uint i = 0; i < DOWN; ++i) {
                Left a;
                uint at = min(top + i, rows - 1) * pitch + cell;
                coopMatLoad(a, chunks, FIRST_CHUNK(left) + at * ROW_CHUNKS, ROW_CHUNKS, BY_COLUMNS);
                [[unroll]] for (uint j = 0; j < ALONG; ++j) {
                    sums[i * ALONG + j] = coopMatMulAdd(a, b[j], sums[i * ALONG + j]);
                }
            }
        }
    }
    store_sums(begin < depth ? top : rows, side, part);
}
