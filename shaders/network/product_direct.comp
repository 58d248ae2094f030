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

#define QUADS
#include "arena.glsl"
#include "operands.glsl"

const uint SLICES = GROUP / WIDE, BLOCK = DOWN * ALONG;
const uint ROWS = MODE == 1 ? FILTERS : CHANNELS, WHOLE_DEPTH = (MODE == 1 ? CHANNELS : FILTERS) * TAPS;
const uint SHARE = (BLOCK + SLICES - 1) / SLICES, TOGETHER = SHARE < 4 ? SHARE : 4;

shared float pieces[BLOCK * GROUP];

bool is_within(uint k) {
    return WHOLE_DEPTH % (4 * SLICES * DEPTH) == 0 || k < WHOLE_DEPTH;
}

// Like left_quad(), but the driver knows every stride, and most loads need no test.
vec4 filter_quad(uint layer, uint row, uint k) {
    row = ROWS % DOWN == 0 ? row : min(row, ROWS - 1);
    uint first = left + (layer * ROWS + row) * WHOLE_DEPTH + k;
    if (LEFT_ALIGNED != 0) {
        return operand_quad_if(0, is_within(k), first);
    }
    vec4 quad;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        quad[i] = operand_if(0, is_within(k + i), MODE == 1 ? first + i : left + left_index(layer, row, k + i));
    }
    return quad;
}

void main() {
    uint across = (columns + ALONG - 1) / ALONG, down = (ROWS + DOWN - 1) / DOWN;
    uint lane = LOCAL % WIDE, slice = SLICES > 1 ? LOCAL / WIDE : 0;
    uint asked = WORKGROUP * WIDE + lane, block = min(asked, stack * down * across - 1);
    // A block's columns lie `across` apart, so that neighbours load neighbouring pixels.
    uint band = block / across, side = block - band * across, layer = band / down;
    uint top = (band - layer * down) * DOWN;
    float sums[BLOCK];
    [[unroll]] for (uint i = 0; i < BLOCK; ++i) {
        sums[i] = 0.0;
    }
    [[dont_unroll]] for (uint first = 0; first < WHOLE_DEPTH; first += 4 * SLICES * DEPTH) {
        vec4 lefts[DEPTH * DOWN], rights[DEPTH * ALONG];
        [[unroll]] for (uint turn = 0; turn < DEPTH; ++turn) {
            uint k = first + 4 * (turn * SLICES + slice);
            [[unroll]] for (uint i = 0; i < DOWN; ++i) {
                lefts[turn * DOWN + i] = filter_quad(layer, top + i, k);
            }
            [[unroll]] for (uint j = 0; j < ALONG; ++j) {
                uint column = min(side + j * across, columns - 1);
                [[unroll]] for (uint n = 0; n < 4; ++n) {
                    bool wanted = is_within(WHOLE_DEPTH % 4 == 0 ? k : k + n);
                    rights[turn * ALONG + j][n] = MODE == 1 ? pixel(layer, k + n, column, wanted)
                                                            : reached(layer, k + n, column, wanted);
                }
            }
        }
        [[unroll]] for (uint turn = 0; turn < DEPTH; ++turn) {
            [[unroll]] for (uint i = 0; i < BLOCK; ++i) {
                vec4 a = lefts[turn * DOWN + i / ALONG], b = rights[turn * ALONG + i % ALONG];
                sums[i] = fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sums[i]))));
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
    // A store would hold up the loads after it, so a few chains run before any is stored.
    [[dont_unroll]] for (uint done = 0; done < SHARE; done += TOGETHER) {
        float results[TOGETHER];
        uint indices[TOGETHER];
        bool inside[TOGETHER];
        [[unroll]] for (uint i = 0; i < TOGETHER; ++i) {
            uint own = (done + i) * SLICES + slice;
            uint row = top + own / ALONG, column = side + own % ALONG * across;
            float sum = 0.0;
            [[unroll]] for (uint team = 0; team < SLICES; ++team) {
                sum += pieces[min(own, BLOCK - 1) * GROUP + team * WIDE + lane];
            }
            inside[i] = all(bvec4(asked == block, own < BLOCK, row < ROWS, column < columns));
            indices[i] = result_index(layer, min(row, ROWS - 1), min(column, columns - 1));
            results[i] = chain(indices[i], sum);
        }
        [[unroll]] for (uint i = 0; i < TOGETHER; ++i) {
            if (inside[i]) {
                arena[result + indices[i]] = results[i];
            }
        }
    }
}
