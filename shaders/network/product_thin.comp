// Multiplies a few rows by a matrix of weights, and applies a chain to the results. It has no tiles
// in shared memory, so many loads are in flight at once. operands.glsl says where all lies.
//
// A workgroup takes DOWN rows, and has WIDE teams that each take four columns. A team's HIGH lanes
// share out the depth in blocks of 4 by 4 weights, and each asks for ALONG blocks at a time.
//
// With ROW_ID, the rows are not in memory. Each workgroup works its own out with a second chain,
// such as a normalisation, while its weights arrive. rowwise.glsl describes that.
//
// variant:
// variant short: SHORT
// variant rowwise: ROW_ID=OWN_ID+37
// variant rowwise_short: ROW_ID=OWN_ID+37 SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define SIZED
#define WEIGHTS
#include "arena.glsl"
#include "operands.glsl"
#ifdef ROW_ID
#include "rowwise.glsl"
#endif

// The lanes' sums become one in two rounds, by way of PARTS for each result.
const uint RESULTS = 4 * DOWN * WIDE, MOST_PARTS = GROUP / RESULTS < HIGH ? GROUP / RESULTS : HIGH;
const uint PARTS = MOST_PARTS > 16 ? 16 : MOST_PARTS;

// Any rows that the second chain makes, and then the lanes' sums.
shared vec4 scratch[SHARED];
#define SCRATCH_FLOAT(index) scratch[(index) / 4][(index) % 4]

// Neighbouring invocations read neighbouring weights.
#define DEPTH_LANE (RIGHT_ALONG_DEPTH ? LOCAL % HIGH : LOCAL / WIDE)
#define COLUMN_TEAM (RIGHT_ALONG_DEPTH ? LOCAL / HIGH : LOCAL % WIDE)
#define K(first, turn) (first + 4 * (turn * HIGH + DEPTH_LANE))

Asked blocks[4 * ALONG], lefts[DOWN * ALONG];

void ask_for_blocks(uint top, uint side, uint first) {
    [[unroll]] for (uint turn = 0; turn < ALONG; ++turn) {
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            uvec2 at = uvec2(side + 4 * COLUMN_TEAM, K(first, turn)) + (RIGHT_ALONG_DEPTH ? uvec2(i, 0) : uvec2(0, i));
            blocks[4 * turn + i] = ask_right(0, at.x, at.y, depth);
        }
#ifndef ROW_ID
        [[unroll]] for (uint row = 0; row < DOWN; ++row) {
            lefts[turn * DOWN + row] = ask_left(0, top + row, K(first, turn), depth);
        }
#endif
    }
}

vec4 left_quad(uint row, uint first, uint turn) {
#ifdef ROW_ID
    vec4 quad = scratch[(row * WIDTH_OF_ROW + min(K(first, turn), WIDTH_OF_ROW - 4)) / 4];
    return mix(vec4(0), quad, are_before(uvec4(K(first, turn)), WIDTH_OF_ROW));
#else
    return answer(LEFT, lefts[turn * DOWN + row]);
#endif
}

void main() {
    // A grid has a layer for each band of rows.
    uint top = gl_WorkGroupID.z * DOWN, side = WORKGROUP * 4 * WIDE;
#ifdef ROW_ID
    load_operands(min(top + TEAM, rows - 1));
#endif
    ask_for_blocks(top, side, 0);
    uint own_row = top + LOCAL % RESULTS / (4 * WIDE), own_column = side + LOCAL % (4 * WIDE);
    uvec4 index = uvec4(min(own_row, rows - 1) * columns + min(own_column, columns - 1));
    Operands given = fetch(index, 1);
#ifdef ROW_ID
    take_steps();
    [[unroll]] for (uint i = 0; i < EACH; i += 4) {
        if (OWNS(i)) {
            scratch[(TEAM * WIDTH_OF_ROW + COLUMN(i)) / 4] = HELD_QUAD(ROW_RESULT, i);
        }
    }
#endif
    vec4 sums[DOWN];
    [[unroll]] for (uint row = 0; row < DOWN; ++row) {
        sums[row] = vec4(0);
    }
    // Here DEPTH counts the turns.
    [[dont_unroll]] for (uint first = 0; first < DEPTH * 4 * ALONG * HIGH; first += 4 * ALONG * HIGH) {
        AFTER_ALL_LOADS;
        [[unroll]] for (uint turn = 0; turn < ALONG; ++turn) {
            mat4 block;
            [[unroll]] for (uint i = 0; i < 4; ++i) {
                block[i] = answer(RIGHT, blocks[4 * turn + i]);
            }
            block = RIGHT_ALONG_DEPTH ? transpose(block) : block;
            [[unroll]] for (uint row = 0; row < DOWN; ++row) {
                sums[row] = add_products(sums[row], left_quad(row, first, turn), block);
            }
        }
        if (DEPTH > 1 && first + 4 * ALONG * HIGH < depth) {
            ask_for_blocks(top, side, first + 4 * ALONG * HIGH);
        }
    }
#ifdef ROW_ID
    barrier();
#endif
    // The odd pitch spreads the lanes over the banks.
    const uint PITCH = RESULTS / 4 | 1;
    [[unroll]] for (uint row = 0; row < DOWN; ++row) {
        scratch[DEPTH_LANE * PITCH + row * WIDE + COLUMN_TEAM] = sums[row];
    }
    barrier();
    uint place = LOCAL / RESULTS * 4 * PITCH + LOCAL % RESULTS;
    if (LOCAL < RESULTS * PARTS) {
        float sum = SCRATCH_FLOAT(place);
        [[unroll]] for (uint other = 1; other < HIGH / PARTS; ++other) {
            sum += SCRATCH_FLOAT(place + other * PARTS * 4 * PITCH);
        }
        SCRATCH_FLOAT(place) = sum;
    }
    barrier();
    if (all(bvec3(LOCAL < RESULTS, own_row < rows, own_column < columns))) {
        float total = SCRATCH_FLOAT(LOCAL);
        [[unroll]] for (uint part = 1; part < PARTS; ++part) {
            total += SCRATCH_FLOAT(LOCAL + part * 4 * PITCH);
        }
        arena[result + index.x] = evaluate(given, vec4(total), 1).x;
    }
}
