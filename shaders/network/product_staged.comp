// A convolution, or its gradient for the images. staged.glsl describes the operands, and
// staged_product.glsl the product.
//
// A run is one row of taps for one block of the depth. Its cells are loaded into shared memory once,
// and serve each of its taps. A turn takes RUNS of them. z picks the part of the depth.
//
// variant:
// variant short: SHORT
// variant mixed: MIXED SUBGROUPS
// variant mixed_short: MIXED SUBGROUPS SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#ifdef MIXED
#include "matrices.glsl"
#endif
#define SIZED
#include "arena.glsl"

// Shared memory holds rows of SIDE numbers: each tap's filters, and then each run's cells.
#define TILE_ROWS (HIGH * DOWN * SIDE)
#define REACH ((TAPS_X - 1) * GAP_X)
#define RUN_CELLS (WIDE * ALONG * BLOCK_COLUMNS + REACH)
#define LEFT_ROWS (RUNS * TAPS_X * TILE_ROWS)
#define TILE_CHUNKS ((LEFT_ROWS + RUNS * RUN_CELLS) * ROW_PITCH)
#include "staged_product.glsl"

const uint LEFT_CHUNKS = LEFT_ROWS * ROW_CHUNKS, RIGHT_CHUNKS = RUNS * RUN_CELLS * ROW_CHUNKS;

uint shelf(uint chunk) {
    return chunk / ROW_CHUNKS * ROW_PITCH + chunk % ROW_CHUNKS;
}

// What lies beyond the operands has no result, so any other chunk will do for it.
uvec4 left_chunk(uint chunk, uint top, uint first, uint end) {
    uint step = min(first * TAPS_X + chunk / (TILE_ROWS * ROW_CHUNKS), end * TAPS_X - 1);
    uint each = rows * SIDE * ROW_CHUNKS;
    uint place = min(top * SIDE * ROW_CHUNKS + chunk % (TILE_ROWS * ROW_CHUNKS), each - 1);
    return chunks[FIRST_CHUNK(left) + step * each + place];
}

uvec4 right_chunk(uint chunk, uint side, uint first, uint end) {
    uint run = min(first + chunk / (RUN_CELLS * ROW_CHUNKS), end - 1);
    uint down = run % TAPS_Y * GAP_Y * CELLS_X, cell = MARGIN + side * BLOCK_COLUMNS + (MODE == 1 ? down : -down - REACH);
    uint place = min(cell * ROW_CHUNKS + chunk % (RUN_CELLS * ROW_CHUNKS), pitch * ROW_CHUNKS - 1);
    return chunks[FIRST_CHUNK(right) + run / TAPS_Y * pitch * ROW_CHUNKS + place];
}

void multiply(uint run, uint y, uint x) {
    [[unroll]] for (uint tap = 0; tap < TAPS_X; ++tap) {
        uint cell = LEFT_ROWS + run * RUN_CELLS + x * BLOCK_COLUMNS + (MODE == 1 ? tap * GAP_X : REACH - tap * GAP_X);
        uint row = (run * TAPS_X + tap) * TILE_ROWS + y * SIDE;
#ifdef MIXED
        Right b[ALONG];
        [[unroll]] for (uint j = 0; j < ALONG; ++j) {
            coopMatLoad(b[j], tiles, (cell + j * SIDE) * ROW_PITCH, ROW_PITCH, BY_COLUMNS);
        }
        [[unroll]] for (uint i = 0; i < DOWN; ++i) {
            Left a;
            coopMatLoad(a, tiles, (row + i * SIDE) * ROW_PITCH, ROW_PITCH, BY_ROWS);
            [[unroll]] for (uint j = 0; j < ALONG; ++j) {
                sums[i * ALONG + j] = coopMatMulAdd(a, b[j], sums[i * ALONG + j]);
            }
        }
#else
        // Most of these cells are the last tap's, so the driver loads each once. An odd ALONG spreads
        // neighbours' cells over the banks.
        vec4 b[ALONG];
        [[unroll]] for (uint j = 0; j < ALONG; ++j) {
            b[j] = uintBitsToFloat(tiles[cell + j]);
        }
        [[unroll]] for (uint i = 0; i < DOWN; ++i) {
            mat4 a;
            [[unroll]] for (uint n = 0; n < 4; ++n) {
                a[n] = uintBitsToFloat(tiles[row + 4 * i + n]);
            }
            [[unroll]] for (uint j = 0; j < ALONG; ++j) {
                sums[i * ALONG + j] = add_products(sums[i * ALONG + j], b[j], transpose(a));
            }
        }
#endif
    }
}

void main() {
    uint down = (rows + HIGH * DOWN - 1) / (HIGH * DOWN);
    uint top = WORKGROUP % down * HIGH * DOWN, side = WORKGROUP / down * WIDE * ALONG;
    if (side >= columns) {
        return;
    }
    uint y = TEAM / WIDE * DOWN, x = TEAM % WIDE * ALONG, part = gl_WorkGroupID.z;
    uint begin = part * part_depth * TAPS_Y, end = min(depth, (part + 1) * part_depth) * TAPS_Y;
    uvec4 lefts[(LEFT_CHUNKS + GROUP - 1) / GROUP], rights[(RIGHT_CHUNKS + GROUP - 1) / GROUP];
    [[unroll]] for (uint i = 0; i < DOWN * ALONG; ++i) {
        sums[i] = Sums(0.0);
    }
    // Each turn asks for the next runs, and multiplies the last ones while those arrive.
    for (uint first = begin;; first += RUNS) {
        if (first < end) {
            [[unroll]] for (uint i = 0; i * GROUP < LEFT_CHUNKS; ++i) {
                lefts[i] = left_chunk(min(i * GROUP + LOCAL, LEFT_CHUNKS - 1), top, first, end);
            }
            [[unroll]] for (uint i = 0; i * GROUP < RIGHT_CHUNKS; ++i) {
                rights[i] = right_chunk(min(i * GROUP + LOCAL, RIGHT_CHUNKS - 1), side, first, end);
            }
        }
        if (first > begin) {
            // In float32 a run is long enough by itself.
#ifdef MIXED
            [[unroll]]
#else
            [[dont_unroll]]
#endif
            for (uint run = 0; run < RUNS; ++run) {
                if (run == 0 || first - RUNS + run < end) {
                    multiply(run, y, x);
                }
            }
            barrier();
        }
        if (first >= end) {
            break;
        }
        [[unroll]] for (uint i = 0; i * GROUP < LEFT_CHUNKS; ++i) {
            if (i * GROUP + LOCAL < LEFT_CHUNKS) {
                tiles[shelf(i * GROUP + LOCAL)] = lefts[i];
            }
        }
        [[unroll]] for (uint i = 0; i * GROUP < RIGHT_CHUNKS; ++i) {
            if (i * GROUP + LOCAL < RIGHT_CHUNKS) {
                tiles[LEFT_ROWS * ROW_PITCH + shelf(i * GROUP + LOCAL)] = rights[i];
            }
        }
        barrier();
    }
    store_sums(top + y, side + x, part);
}
