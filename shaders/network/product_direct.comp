// A convolution, or its gradient for the images, whose tiles would be mostly empty or too few: a
// depthwise one, one with few filters, or a small one. Operands go straight to registers.
//
// An invocation takes DOWN rows by ALONG columns of the product that operands.glsl describes. A
// workgroup has WIDE such blocks, and SLICES invocations share out the depth of each. They ask for
// DEPTH quads before they use any, since such a product's time is mostly that of waiting for loads.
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

const uint SLICES = GROUP / WIDE, BLOCK = DOWN * ALONG, A_TURN = 4 * SLICES * DEPTH;
const uint ROWS = MODE == 1 ? FILTERS : CHANNELS, WHOLE_DEPTH = (MODE == 1 ? CHANNELS : FILTERS) * TAPS;
// Whether the right operand's quads run along a block's columns.
const bool PIXEL_QUADS = RIGHT_ALIGNED != 0 && ALONG == 4;
// Neighbours in a row of the image share most of their pixels. Otherwise a block's columns lie far
// apart, so that neighbouring invocations load neighbouring pixels.
const bool WHOLE_BLOCKS = OUT_WIDTH % ALONG == 0, IN_A_ROW = MODE == 1 && WHOLE_BLOCKS;
const bool ADJACENT = PIXEL_QUADS || IN_A_ROW;
const uint SHARE = IN_QUADS ? 4 * DIVIDE_UP(DOWN, SLICES) : DIVIDE_UP(BLOCK, SLICES), TOGETHER = SHARE < 4 ? SHARE : 4;

shared float pieces[BLOCK * GROUP];

bool is_within(uint k) {
    return WHOLE_DEPTH % A_TURN == 0 || k < WHOLE_DEPTH;
}

// Like ask_left(), but the driver knows every stride.
Asked ask_filter(uint layer, uint row, uint k) {
    row = ROWS % DOWN == 0 ? row : min(row, ROWS - 1);
    uvec4 indices;
    bvec4 wanted;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        indices[i] = left + (MODE == 1 ? (layer * ROWS + row) * WHOLE_DEPTH + k + i : left_index(layer, row, k + i));
        wanted[i] = is_within(k + i);
    }
    return ask(LEFT, indices, wanted);
}

uint slice, layer, top, side, across;
bool has_block;

// Some of the block's results that this invocation stores, and the chain's operands for them.
struct Results {
    uvec4 owned, indices;
    bvec4 inside;
    Operands operands;
};

Results results_from(uint done) {
    Results found;
    found.indices = uvec4(0);
    found.inside = bvec4(false);
    found.owned = IN_QUADS ? four_from(done * SLICES + 4 * slice, 1) : four_from(done * SLICES + slice, SLICES);
    [[unroll]] for (uint i = 0; i < TOGETHER; ++i) {
        uint own = found.owned[i], row = top + own / ALONG, column = side + own % ALONG * (ADJACENT ? 1 : across);
        found.inside[i] = all(bvec4(has_block, own < BLOCK, row < ROWS, column < columns));
        found.indices[i] = ADJACENT ? result_index(layer, min(row, ROWS - 1), side) + own % ALONG
                                    : result_index(layer, min(row, ROWS - 1), min(column, columns - 1));
    }
    found.operands = fetch(found.indices, TOGETHER);
    return found;
}

void main() {
    across = DIVIDE_UP(columns, ALONG);
    uint down = DIVIDE_UP(ROWS, DOWN), lane = LOCAL % WIDE, asked = WORKGROUP * WIDE + lane;
    uint block = min(asked, stack * down * across - 1), band = block / across;
    has_block = asked == block;
    slice = SLICES > 1 ? LOCAL / WIDE : 0;
    layer = band / down;
    top = (band - layer * down) * DOWN;
    side = (block - band * across) * (ADJACENT ? ALONG : 1);
    Results next = results_from(0);
    float sums[BLOCK];
    [[unroll]] for (uint i = 0; i < BLOCK; ++i) {
        sums[i] = 0.0;
    }
    [[dont_unroll]] for (uint begin = 0; begin < WHOLE_DEPTH; begin += A_TURN) {
        // Said so plainly, a single turn's taps are known to the driver.
        uint first = WHOLE_DEPTH > A_TURN ? begin : 0;
        Asked lefts[DEPTH * DOWN];
        vec4 rights[DEPTH * ALONG];
        [[unroll]] for (uint turn = 0; turn < DEPTH; ++turn) {
            uint k = first + 4 * (turn * SLICES + slice);
            [[unroll]] for (uint i = 0; i < DOWN; ++i) {
                lefts[turn * DOWN + i] = ask_filter(layer, top + i, k);
            }
            [[unroll]] for (uint n = 0; n < 4; ++n) {
                bool wanted = is_within(WHOLE_DEPTH % 4 == 0 ? k : k + n);
                vec4 quad = PIXEL_QUADS ? quads[OR_ZEROS(wanted, right + right_index(layer, side, k + n)) / 4] : vec4(0);
                [[unroll]] for (uint j = 0; j < ALONG; ++j) {
                    uint column = ADJACENT ? side : min(side + j * across, columns - 1);
                    uint index = MODE == 1 ? pixel(layer, k + n, column, ADJACENT ? j : 0, wanted)
                                           : reached(layer, k + n, column, wanted);
                    rights[turn * ALONG + j][n] = PIXEL_QUADS ? quad[j] : arena[index];
                }
            }
        }
        AFTER_ALL_LOADS;
        [[unroll]] for (uint turn = 0; turn < DEPTH; ++turn) {
            [[unroll]] for (uint i = 0; i < DOWN; ++i) {
                vec4 a = answer(LEFT, lefts[turn * DOWN + i]);
                [[unroll]] for (uint j = 0; j < ALONG; ++j) {
                    vec4 b = rights[turn * ALONG + j];
                    // With one slice, the driver can drop what lies past the depth.
                    [[unroll]] for (uint n = 0; n < 4; ++n) {
                        if (SLICES > 1 || is_within(first + 4 * turn + n)) {
                            sums[i * ALONG + j] = fma(a[n], b[n], sums[i * ALONG + j]);
                        }
                    }
                }
            }
        }
    }
    // Going through shared memory sums the slices, and lets few copies of the chain serve a block.
    [[unroll]] for (uint i = 0; i < BLOCK; ++i) {
        pieces[i * GROUP + LOCAL] = sums[i];
    }
    if (SLICES > 1) {
        barrier();
    }
    [[dont_unroll]] for (uint done = 0; done < SHARE; done += TOGETHER) {
        Results now = next;
        if (SHARE > TOGETHER) {
            next = results_from(done + TOGETHER);
        }
        vec4 totals = vec4(0);
        [[unroll]] for (uint i = 0; i < TOGETHER; ++i) {
            [[unroll]] for (uint team = 0; team < SLICES; ++team) {
                totals[i] += pieces[min(now.owned[i], BLOCK - 1) * GROUP + team * WIDE + lane];
            }
        }
        store(result, now.indices, now.inside, evaluate(now.operands, totals, TOGETHER), TOGETHER);
    }
}
