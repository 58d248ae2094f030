// Carries a tile of ROWS rows through a whole run of operators, forward and backward, without
// leaving the workgroup. Specialisation constants hold the program, so that the driver folds it
// into straight code. kpcore/plan/network/row_program.py writes it, and explains its words.
//
// A value is (ROWS, width). An invocation holds one quad of columns in up to eight rows, in `own`.
// A value that is needed later, or by other invocations, goes to a slot of shared memory, with
// zeros past its last row and column. Sums over the rows go to the workgroup's line of `partials`.
//
// variant 32: EIGHTS=4
// variant 64: EIGHTS=8
// variant 128: EIGHTS=16
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define QUADS
#include "arena.glsl"
#include "operators.glsl"

layout(push_constant) uniform Push { uint rows, partials, line; };

layout(constant_id = 0) const uint ROWS = 8;
layout(constant_id = 1) const uint SHARED = 1;

// Instructions. Lower codes are those of operators.glsl.
const uint COPY = 250, PRODUCT = 251, ROW_SUM = 252, ROW_MAX = 253, OUTER = 254, COLUMN_SUM = 255;
// Where an operand lies. A COLUMN has one number a row, which stands for all of the row's.
const uint NOWHERE = 0, OWN = 1, LITERAL = 2, SLOT = 3, SLOT_COLUMN = 4;
const uint ARENA = 5, ARENA_COLUMN = 6, TURNED = 7;

shared vec4 slots[SHARED];
vec4 own[8];
uint top;

uint quads_in(uint width) {
    return (width + 3) / 4;
}

// The odd pitch spreads a column over the banks of shared memory.
uint slot_index(uint slot, uint width, uint row, uint quad) {
    return slot + row * (quads_in(width) | 1) + quad;
}

// A quad of a matrix at `base + start`, where `base` is a multiple of 4 and `start` is a constant.
// Columns past the last repeat it.
vec4 load(uint base, uint start, uint pitch, uint width, uint row, uint quad) {
    if ((start | pitch | width) % 4 == 0) {
        return quads[base / 4 + start / 4 + row * (pitch / 4) + quad];
    }
    uvec4 at = base + start + row * pitch + min(4 * quad + uvec4(0, 1, 2, 3), width - 1);
    return vec4(arena[at.x], arena[at.y], arena[at.z], arena[at.w]);
}

void store(uint base, uint start, uint width, uint row, uint quad, vec4 value) {
    if ((start | width) % 4 == 0) {
        quads[base / 4 + start / 4 + row * (width / 4) + quad] = value;
        return;
    }
    [[unroll]] for (uint i = 0; i < min(width, 4); ++i) {
        if (4 * quad + i < width) {
            arena[base + start + row * width + 4 * quad + i] = value[i];
        }
    }
}

vec4 operand(uint kind, uint word, uint pitch, uint width, uint i, uint row, uint quad) {
    switch (kind) {
    case OWN: return own[i];
    case SLOT: return slots[slot_index(word, width, row, quad)];
    case SLOT_COLUMN: return slots[word + row].xxxx;
    case ARENA: return load(0, word, pitch, width, min(top + row, rows - 1), quad);
    case ARENA_COLUMN: return vec4(arena[word + min(top + row, rows - 1) * pitch]);
    default: return vec4(uintBitsToFloat(word));
    }
}

// Weights for four depths from 4 * k, and for the quad's columns.
mat4 weights(bool turned, uint start, uint pitch, uint depth, uint width, uint k, uint quad) {
    mat4 block;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        uint row = turned ? min(4 * quad + i, width - 1) : min(4 * k + i, depth - 1);
        block[i] = load(0, start, pitch, turned ? depth : width, row, turned ? k : quad);
    }
    return turned ? transpose(block) : block;
}

// Adds the products of `a`'s columns with `b`'s, summed over the rows, to a (depth, width) matrix.
void outer(uint a, uint depth, uint b, uint width, uint result, uint quad, uint lane, uint lanes) {
    uint count = quads_in(depth), together = count > lanes ? 2 : 1;
    for (uint first = lane; first < count; first += together * lanes) {
        vec4 sums[8];
        [[unroll]] for (uint i = 0; i < 4 * together; ++i) {
            sums[i] = vec4(0);
        }
        [[dont_unroll]] for (uint eight = 0; eight < ROWS; eight += 8) {
            [[unroll]] for (uint row = 0; row < 8; ++row) {
                vec4 right = slots[slot_index(b, width, eight + row, quad)];
                [[unroll]] for (uint j = 0; j < together; ++j) {
                    uint k = min(first + j * lanes, count - 1);
                    vec4 left = slots[slot_index(a, depth, eight + row, k)];
                    sums[4 * j] = fma(left.xxxx, right, sums[4 * j]);
                    sums[4 * j + 1] = fma(left.yyyy, right, sums[4 * j + 1]);
                    sums[4 * j + 2] = fma(left.zzzz, right, sums[4 * j + 2]);
                    sums[4 * j + 3] = fma(left.wwww, right, sums[4 * j + 3]);
                }
            }
        }
        // All the loads go first, since a store would hold up those after it.
        uint base = partials + WORKGROUP * line;
        if (top >= gl_NumWorkGroups.x * ROWS) {
            [[unroll]] for (uint i = 0; i < 4 * together; ++i) {
                uint k = min(4 * (first + i / 4 * lanes) + i % 4, depth - 1);
                sums[i] += load(base, result, width, width, k, quad);
            }
        }
        [[unroll]] for (uint i = 0; i < 4 * together; ++i) {
            uint k = 4 * (first + i / 4 * lanes) + i % 4;
            if (k < depth) {
                store(base, result, width, k, quad, sums[i]);
            }
        }
    }
}

void run(uint code, uint sizes, uint a, uint b, uint result, uint pitches) {
    uint what = code & 255, a_kind = code >> 8 & 15, b_kind = code >> 12 & 15, home = code >> 16 & 15;
    uint width = sizes & 0xffff, depth = sizes >> 16, a_pitch = pitches & 0xffff, b_pitch = pitches >> 16;
    uint lanes = GROUP / quads_in(width), each = (ROWS + lanes - 1) / lanes;
    uint quad = LOCAL % quads_in(width), lane = LOCAL / quads_in(width);
    if (code >> 20 != 0) {
        barrier();
    }
    if (what == OUTER) {
        if (lane < lanes) {
            outer(a, depth, b, width, result, quad, lane, lanes);
        }
    } else if (what == COLUMN_SUM) {
        if (lane == 0) {
            uint base = partials + WORKGROUP * line;
            vec4 sum = vec4(0);
            [[unroll]] for (uint row = 0; row < ROWS; ++row) {
                sum += slots[slot_index(a, width, row, quad)];
            }
            if (top >= gl_NumWorkGroups.x * ROWS) {
                sum += load(base, result, width, width, 0, quad);
            }
            store(base, result, width, 0, quad, sum);
        }
    } else if (lane < min(lanes, ROWS)) {
        if (what == PRODUCT) {
            [[unroll]] for (uint i = 0; i < each; ++i) {
                own[i] = vec4(0);
            }
            // With few rows there is little to do while a load is in flight, so more go at once.
            uint count = quads_in(depth), together = min(count, each > 2 ? 2 : 4);
            [[dont_unroll]] for (uint first = 0; first < count; first += together) {
                [[unroll]] for (uint j = 0; j < together; ++j) {
                    if (count % together == 0 || first + j < count) {
                        // Neighbours start at different depths, or all would hit one bank of cache.
                        uint k = b_kind == TURNED ? (first + j + quad) % count : first + j;
                        mat4 block = weights(b_kind == TURNED, b, b_pitch, depth, width, k, quad);
                        [[unroll]] for (uint i = 0; i < each; ++i) {
                            uint row = min(lane + i * lanes, ROWS - 1);
                            own[i] = add_products(own[i], slots[slot_index(a, depth, row, k)], block);
                        }
                    }
                }
            }
        } else if (what == ROW_SUM || what == ROW_MAX) {
            float total = slots[slot_index(a, depth, lane, 0)].x;
            for (uint k = 1; k < depth; ++k) {
                float next = slots[slot_index(a, depth, lane, k / 4)][k % 4];
                total = what == ROW_SUM ? total + next : total < next || is_nan(next) ? next : total;
            }
            own[0] = vec4(total);
        } else {
            [[unroll]] for (uint i = 0; i < each; ++i) {
                uint row = min(lane + i * lanes, ROWS - 1);
                vec4 left = operand(a_kind, a, a_pitch, width, i, row, quad);
                vec4 right = operand(b_kind, b, b_pitch, width, i, row, quad);
                [[unroll]] for (uint j = 0; j < (what == COPY ? 0 : min(width, 4)); ++j) {
                    left[j] = operate(what, left[j], right[j]);
                }
                own[i] = left;
            }
        }
        [[unroll]] for (uint i = 0; i < (home == NOWHERE ? 0 : each); ++i) {
            uint row = lane + i * lanes;
            if (row < ROWS) {
                bool live = top + row < rows;
                if (home == SLOT) {
                    bvec4 kept = lessThan(4 * quad + uvec4(0, 1, 2, 3), uvec4(live ? width : 0));
                    slots[slot_index(result, width, row, quad)] = mix(vec4(0), own[i], kept);
                } else if (live) {
                    store(0, result, width, top + row, quad, own[i]);
                }
            }
        }
    }
}

#define WORD(name, h, l, n) layout(constant_id = 2 + 6 * (8 * h + l) + n) const uint name##h##_##l = 0;
#define DECLARE(h, l) \
    WORD(CODE_, h, l, 0) WORD(SIZES_, h, l, 1) WORD(A_, h, l, 2) \
    WORD(B_, h, l, 3) WORD(RESULT_, h, l, 4) WORD(PITCHES_, h, l, 5)
#define RUN(h, l) \
    if (CODE_##h##_##l != 0) { \
        run(CODE_##h##_##l, SIZES_##h##_##l, A_##h##_##l, B_##h##_##l, RESULT_##h##_##l, PITCHES_##h##_##l); \
    }
#define EIGHT(DO, h) DO(h, 0) DO(h, 1) DO(h, 2) DO(h, 3) DO(h, 4) DO(h, 5) DO(h, 6) DO(h, 7)
#define FOUR(DO, a, b, c, d) EIGHT(DO, a) EIGHT(DO, b) EIGHT(DO, c) EIGHT(DO, d)
#if EIGHTS == 4
#define ALL(DO) FOUR(DO, 0, 1, 2, 3)
#elif EIGHTS == 8
#define ALL(DO) FOUR(DO, 0, 1, 2, 3) FOUR(DO, 4, 5, 6, 7)
#else
#define ALL(DO) FOUR(DO, 0, 1, 2, 3) FOUR(DO, 4, 5, 6, 7) FOUR(DO, 8, 9, 10, 11) FOUR(DO, 12, 13, 14, 15)
#endif

ALL(DECLARE)

void main() {
    for (top = WORKGROUP * ROWS; top < rows; top += gl_NumWorkGroups.x * ROWS) {
        ALL(RUN)
        barrier();
    }
}
