// rows.glsl with cooperative matrices. What a product takes is stored as float16, with zeros up to
// a whole matrix. All else is float32.
//
// A slot is named by twice its start, plus one if it holds float16. Results pass through the start
// of shared memory, since only the driver knows which invocation holds which of a matrix's sums.
//
// variant: SUBGROUPS GROUP=256
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define HOISTS
#include "matrices.glsl"
#include "rows.glsl"

layout(constant_id = 5) const uint SIDE = 16;
layout(constant_id = 6) const uint TEAM_SIZE = 32;

Sums kept[KEPT];

#define HALF_PITCH(width) (SIDES_IN(width) * SIDE / 8 | 1)
#define FULL(slot, width, row, quad) slots[slot / 2 + (row) * PITCH(width) + (quad)]
#define PAIR_OF(slot, width, row, quad, i) slots[slot / 2 + (row) * HALF_PITCH(width) + (quad) / 2][(quad) % 2 * 2 + (i)]
#define CORNER(slot, width, down, along) slot / 2 + (down) * SIDE * HALF_PITCH(width) + (along) * SIDE / 8
#define TILE(i) (i * TEAMS + TEAM)
#define HAS_TILE(i, count) any(bvec2((i + 1) * TEAMS <= (count), TILE(i) < (count)))

vec4 slot_quad(const uint slot, const uint width, const uint row, const uint quad) {
    if (slot % 2 == 0) {
        return uintBitsToFloat(FULL(slot, width, row, quad));
    }
    return vec4(unpackHalf2x16(PAIR_OF(slot, width, row, quad, 0)),
                unpackHalf2x16(PAIR_OF(slot, width, row, quad, 1)));
}

float slot_float(const uint slot, const uint width, const uint row, const uint column) {
    if (slot % 2 == 0) {
        return uintBitsToFloat(FULL(slot, width, row, column / 4)[column % 4]);
    }
    return unpackHalf2x16(PAIR_OF(slot, width, row, column / 4, column / 2 % 2) >> column % 2 * 16).x;
}

void fill_slot(const uint slot, const uint width, const uint row, const vec4 value) {
    if (slot % 2 == 0) {
        FULL(slot, width, row, QUAD) = floatBitsToUint(value);
        return;
    }
    [[unroll]] for (uint first = 0; first < SIDES_IN(width) * SIDE / 4; first += QUADS_IN(width)) {
        uvec2 pairs = first == 0 ? HALVES(value) : uvec2(0);
        if (first + QUAD < SIDES_IN(width) * SIDE / 4) {
            PAIR_OF(slot, width, row, first + QUAD, 0) = pairs.x;
            PAIR_OF(slot, width, row, first + QUAD, 1) = pairs.y;
        }
    }
}

// NVIDIA's driver loads a matrix from the arena one number at a time, but from the shelf at once.
void shelve(const uint count, const uint start, const uint shelf) {
    [[unroll]] for (uint i = 0; i < DIVIDE_UP(count, GROUP); ++i) {
        if (any(bvec2(count % GROUP == 0, i * GROUP + me < count))) {
            slots[shelf + i * GROUP + me] = floatBitsToUint(given_quads[start / 4 + i * GROUP + me]);
        }
    }
}

// Multiplies a slot by a (depth, width) matrix from pack.comp, in the arena or on the shelf.
void product(const uint width, const uint depth, const uint slot, const uint start, const uint shelved) {
    uint across = SIDES_IN(width), count = across * ROWS / SIDE, pitch = PITCH(across * SIDE);
    [[unroll]] for (uint i = 0; i < DIVIDE_UP(count, TEAMS); ++i) {
        if (HAS_TILE(i, count)) {
            uint down = TILE(i) / across, along = TILE(i) % across;
            Sums sums = Sums(0.0);
            [[unroll]] for (uint k = 0; k < SIDES_IN(depth); ++k) {
                Left left;
                Right right;
                uint packed = (along * SIDES_IN(depth) + k) * (SIDE * SIDE / 8);
                if (shelved != 0) {
                    coopMatLoad(right, slots, start + packed, SIDE / 8, BY_COLUMNS);
                } else {
                    coopMatLoad(right, given_quads, start / 4 + packed, SIDE / 8, BY_COLUMNS);
                }
                coopMatLoad(left, slots, CORNER(slot, depth, down, k), HALF_PITCH(depth), BY_ROWS);
                sums = coopMatMulAdd(left, right, sums);
            }
            coopMatStore(sums, slots, down * SIDE * pitch + along * SIDE / 4, pitch, BY_ROWS);
        }
    }
}

// Adds each team's `i`th square of the products of `a`'s columns with `b`'s, summed over the rows,
// to what it has kept at `index`. Drivers may not unroll a loop over `i`, as registers need.
void outer(const uint width, const uint depth, const uint i, const uint index, const uint a, const uint b) {
    uint across = SIDES_IN(width);
    if (HAS_TILE(i, across * SIDES_IN(depth))) {
        if (IS_FIRST) {
            kept[index] = Sums(0.0);
        }
        [[unroll]] for (uint k = 0; k < ROWS / SIDE; ++k) {
            Left left;
            Right right;
            coopMatLoad(left, slots, CORNER(a, depth, k, TILE(i) / across), HALF_PITCH(depth), BY_COLUMNS);
            coopMatLoad(right, slots, CORNER(b, width, k, TILE(i) % across), HALF_PITCH(width), BY_ROWS);
            kept[index] = coopMatMulAdd(left, right, kept[index]);
        }
    }
}

// After the last tile, puts a square that `outer` has kept in the line, in a dense matrix.
void deliver(const uint width, const uint depth, const uint i, const uint index, const uint result) {
    if (!IS_LAST) {
        return;
    }
    uint across = SIDES_IN(width), own = TEAM * (SIDE * SIDE / 4);
    // Mesa's software driver needs every team to reach the barriers.
    if (HAS_TILE(i, across * SIDES_IN(depth))) {
        coopMatStore(kept[index], slots, own, SIDE / 4, BY_ROWS);
    }
    subgroupBarrier();
    [[unroll]] for (uint done = 0; done < SIDE * SIDE / 4; done += TEAM_SIZE) {
        uint place = done + gl_SubgroupInvocationID;
        uint row = TILE(i) / across * SIDE + place / (SIDE / 4);
        uint quad = TILE(i) % across * (SIDE / 4) + place % (SIDE / 4);
        if (all(bvec2(row < depth, quad < QUADS_IN(width)))) {
            store(LINE, result, width, row, quad, uintBitsToFloat(slots[own + place]));
        }
    }
    subgroupBarrier();
}

void program() {
    COMMON_CALLS
    product(1u, 1u, 1u, 0u, 0u);
    outer(1u, 1u, 0u, 0u, 1u, 1u);
    shelve(1u, 0u, 0u);
    deliver(1u, 1u, 0u, 0u, 0u);
}
