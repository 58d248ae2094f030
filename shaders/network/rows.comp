// rows.glsl in float32. Each invocation multiplies for the quads that it holds.
//
// variant:
// variant wide: GROUP=256
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "rows.glsl"

vec4 fetched[8], kept[KEPT];

#define SLOT(slot, width, row, quad) slots[slot + (row) * PITCH(width) + (quad)]
#define SHELF(height, width, four, i, quad) SLOT(0, width, (i) * QUADS_IN(height) + (four), quad)

vec4 slot_quad(const uint slot, const uint width, const uint row, const uint quad) {
    return uintBitsToFloat(SLOT(slot, width, row, quad));
}

float slot_float(const uint slot, const uint width, const uint row, const uint column) {
    return uintBitsToFloat(SLOT(slot, width, row, column / 4)[column % 4]);
}

void fill_slot(const uint slot, const uint width, const uint row, const vec4 value) {
    SLOT(slot, width, row, QUAD) = floatBitsToUint(value);
}

// A matrix of up to 8 quads for each invocation goes to shared memory in two steps, so that other work can hide
// the wait in between.
#define EACH_PIECE(i) [[unroll]] for (uint i = 0; i < DIVIDE_UP(4 * QUADS_IN(height) * QUADS_IN(width), GROUP); ++i)

void fetch(const uint height, const uint width, const uint start, const uint pitch) {
    EACH_PIECE(i) {
        uint row = (i * GROUP + me) / QUADS_IN(width), quad = (i * GROUP + me) % QUADS_IN(width);
        fetched[i] = load(0, start, pitch, width, min(row, height - 1), quad);
    }
}

void shelve(const uint height, const uint width) {
    EACH_PIECE(i) {
        uint row = (i * GROUP + me) / QUADS_IN(width), quad = (i * GROUP + me) % QUADS_IN(width);
        if (row < 4 * QUADS_IN(height)) {
            SHELF(height, width, row / 4, row % 4, quad) = floatBitsToUint(fetched[i]);
        }
    }
}

// Multiplies a slot by a (depth, width) matrix, which lies on the shelf if `shelved` is not 0.
void product(const uint width, const uint depth, const uint slot, const uint start, const uint pitch,
             const uint turned, const uint shelved) {
    EACH_ROW(i) {
        registers[i] = vec4(0);
    }
    if (!OWNS(0)) {
        return;
    }
    uint count = QUADS_IN(depth), together = min(count, ROWS > 2 * LANES ? 2 : 4);
    uint high = turned != 0 ? width : depth, wide = turned != 0 ? depth : width;
    [[dont_unroll]] for (uint first = 0; first < count; first += together) {
        [[unroll]] for (uint j = 0; j < together; ++j) {
            if (any(bvec2(count % together == 0, first + j < count))) {
                uvec2 at = turned != 0 ? uvec2(QUAD, first + j) : uvec2(first + j, QUAD);
                mat4 block;
                [[unroll]] for (uint i = 0; i < 4; ++i) {
                    if (shelved != 0) {
                        block[i] = uintBitsToFloat(SHELF(high, wide, at.x, i, at.y));
                    } else {
                        uint row = high % 4 == 0 ? 4 * at.x + i : min(4 * at.x + i, high - 1);
                        block[i] = load(0, start, pitch, wide, row, at.y);
                    }
                }
                block = turned != 0 ? transpose(block) : block;
                EACH_ROW(i) {
                    registers[i] = add_products(registers[i], slot_quad(slot, depth, ROW(i), first + j), block);
                }
            }
        }
    }
}

// Adds the products of `a`'s columns with `b`'s, summed over the rows, to a (depth, width) matrix.
// An invocation takes `together` blocks at a time, each of one quad in `high` rows (1 or 4). With
// `keep` they stay in `kept`, from `keep - 1` on. Otherwise every tile adds them to the line.
void outer(const uint width, const uint depth, const uint a, const uint b, const uint result,
           const uint high, const uint together, const uint keep) {
    uint count = (depth + high - 1) / high, turns = (count + together * LANES - 1) / (together * LANES);
    for (uint turn = 0; turn < turns; ++turn) {
        uint first = turn * together * LANES + LANE;
        if (any(bvec2(LANE >= LANES, first >= count))) {
            break;
        }
        vec4 sums[16];
        [[unroll]] for (uint i = 0; i < high * together; ++i) {
            uint k = min(high * (first + i / high * LANES) + i % high, depth - 1);
            sums[i] = IS_FIRST ? vec4(0) : keep != 0 ? kept[keep - 1 + i] : load(LINE, result, width, width, k, QUAD);
        }
        [[dont_unroll]] for (uint eight = 0; eight < ROWS; eight += 8) {
            [[unroll]] for (uint row = 0; row < 8; ++row) {
                vec4 right = slot_quad(b, width, eight + row, QUAD);
                [[unroll]] for (uint j = 0; j < together; ++j) {
                    uint block = min(first + j * LANES, count - 1);
                    vec4 left = high == 1 ? vec4(slot_float(a, depth, eight + row, block))
                                          : slot_quad(a, depth, eight + row, block);
                    [[unroll]] for (uint i = 0; i < high; ++i) {
                        sums[high * j + i] = fma(vec4(left[i]), right, sums[high * j + i]);
                    }
                }
            }
        }
        [[unroll]] for (uint i = 0; i < high * together; ++i) {
            uint k = high * (first + i / high * LANES) + i % high;
            if (keep != 0) {
                kept[keep - 1 + i] = sums[i];
            }
            if (all(bvec2(k < depth, any(bvec2(keep == 0, IS_LAST))))) {
                store(LINE, result, width, k, QUAD, sums[i]);
            }
        }
    }
}

void program() {
    COMMON_CALLS
    product(1u, 1u, 0u, 0u, 0u, 0u, 0u);
    outer(1u, 1u, 0u, 0u, 0u, 1u, 1u, 0u);
    shelve(1u, 1u);
    fetch(1u, 1u, 0u, 0u);
}
