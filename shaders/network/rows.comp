// Carries a tile of ROWS rows through a whole run of operators, forward and backward, without
// leaving the workgroup. kpcore/plan/network/row_program.py lists the calls to make, and
// kpcore/plan/linking.py puts them in `program`. Their arguments are constants, so loops unroll.
//
// A value is (ROWS, width). An invocation holds one quad of columns in up to eight rows, in
// registers. A value that is needed later, or by other invocations, goes to a slot of shared memory,
// with zeros past its last row and column. Sums over the rows go to the workgroup's own line of
// `partials`, and a later dispatch adds the lines up.
//
// variant:
// variant wide: GROUP=256
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define QUADS
#include "arena.glsl"
#include "operators.glsl"

layout(push_constant) uniform Push { uint rows, partials, line; };

layout(constant_id = 0) const uint ROWS = 8;
layout(constant_id = 1) const uint SHARED = 1;
// Whether a workgroup takes more than one tile.
layout(constant_id = 2) const uint REPEATS = 0;

shared vec4 slots[SHARED];
// The current value, and then the second operand. `side` picks one.
vec4 registers[16];
vec4 fetched[8];
uint top, me, touched;

#define QUADS_IN(width) ((width + 3) / 4)
#define LANES (GROUP / QUADS_IN(width))
#define QUAD (me % QUADS_IN(width))
#define LANE (me / QUADS_IN(width))
#define EACH_ROW(i) [[unroll]] for (uint i = 0; i < (ROWS + LANES - 1) / LANES; ++i)
// Invocations with no row of their own repeat the last one, and store nothing.
#define ALL_BUSY (LANES * QUADS_IN(width) == GROUP && ROWS % LANES == 0)
#define ROW(i) (ALL_BUSY ? LANE + i * LANES : min(LANE + i * LANES, ROWS - 1))
#define OWNS(i) any(bvec2(ALL_BUSY, all(bvec2(LANE < LANES, LANE + i * LANES < ROWS))))
// The odd pitch spreads a column over the banks of shared memory.
#define SLOT(slot, width, row, quad) slots[slot + (row) * (QUADS_IN(width) | 1) + (quad)]
#define SHELF(shelf, height, width, four, i, quad) SLOT(shelf, width, (i) * QUADS_IN(height) + (four), quad)

// A quad of a matrix at `base + start`, where `base` is a multiple of 4. Columns past the last
// repeat it.
vec4 load(const uint base, const uint start, const uint pitch, const uint width, const uint row, const uint quad) {
    if ((start | pitch | width) % 4 == 0) {
        return quads[base / 4 + start / 4 + row * (pitch / 4) + quad];
    }
    uvec4 at = base + start + row * pitch + min(4 * quad + uvec4(0, 1, 2, 3), width - 1);
    return vec4(arena[at.x], arena[at.y], arena[at.z], arena[at.w]);
}

void store(const uint base, const uint start, const uint width, const uint row, const vec4 value) {
    if ((start | width) % 4 == 0) {
        quads[base / 4 + start / 4 + row * (width / 4) + QUAD] = value;
        return;
    }
    [[unroll]] for (uint i = 0; i < min(width, 4); ++i) {
        if (4 * QUAD + i < width) {
            arena[base + start + row * width + 4 * QUAD + i] = value[i];
        }
    }
}

void wait() {
    barrier();
}

// Asks for a small operand early, so that it is in the cache when it is needed.
void touch(const uint start, const uint pitch, const uint width) {
    uint reach = (min(ROWS, rows - top) - 1) * pitch + width - 1;
    touched ^= floatBitsToUint(arena[start + top * pitch + min(8 * me, reach)]);
}

void from_slot(const uint side, const uint width, const uint slot, const uint slot_width) {
    EACH_ROW(i) {
        vec4 quad = SLOT(slot, slot_width, ROW(i), slot_width == width ? QUAD : 0);
        registers[8 * side + i] = slot_width == width ? quad : quad.xxxx;
    }
}

// An operand of width 1 stands for every column.
void from_arena(const uint side, const uint width, const uint start, const uint pitch, const uint own_width) {
    EACH_ROW(i) {
        registers[8 * side + i] = load(0, start, pitch, own_width, min(top + ROW(i), rows - 1), QUAD);
    }
}

void from_literal(const uint side, const uint width, const uint bits) {
    EACH_ROW(i) {
        registers[8 * side + i] = vec4(uintBitsToFloat(bits));
    }
}

void to_second(const uint width) {
    EACH_ROW(i) {
        registers[8 + i] = registers[i];
    }
}

void apply(const uint width, const uint code) {
    EACH_ROW(i) {
        [[unroll]] for (uint j = 0; j < min(width, 4); ++j) {
            registers[i][j] = operate(code, registers[i][j], registers[8 + i][j]);
        }
    }
}

void to_slot(const uint width, const uint slot) {
    EACH_ROW(i) {
        uvec4 columns = width % 4 == 0 ? uvec4(0) : 4 * QUAD + uvec4(0, 1, 2, 3);
        bvec4 kept = lessThan(columns, uvec4(top + ROW(i) < rows ? width : 0));
        if (OWNS(i)) {
            SLOT(slot, width, ROW(i), QUAD) = mix(vec4(0), registers[i], kept);
        }
    }
}

void to_arena(const uint width, const uint start) {
    EACH_ROW(i) {
        if (all(bvec2(OWNS(i), top + ROW(i) < rows))) {
            store(0, start, width, top + ROW(i), registers[i]);
        }
    }
}

// A matrix of up to 1,024 quads goes to shared memory in two steps, so that other work can hide
// the wait in between.
#define EACH_PIECE(i) [[unroll]] for (uint i = 0; i * GROUP < 4 * QUADS_IN(height) * QUADS_IN(width); ++i)

void fetch(const uint height, const uint width, const uint start, const uint pitch) {
    EACH_PIECE(i) {
        uint row = (i * GROUP + me) / QUADS_IN(width), quad = (i * GROUP + me) % QUADS_IN(width);
        fetched[i] = load(0, start, pitch, width, min(row, height - 1), quad);
    }
}

void shelve(const uint height, const uint width, const uint shelf) {
    EACH_PIECE(i) {
        uint row = (i * GROUP + me) / QUADS_IN(width), quad = (i * GROUP + me) % QUADS_IN(width);
        if (row < 4 * QUADS_IN(height)) {
            SHELF(shelf, height, width, row / 4, row % 4, quad) = fetched[i];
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
                        block[i] = SHELF(start, high, wide, at.x, i, at.y);
                    } else {
                        uint row = high % 4 == 0 ? 4 * at.x + i : min(4 * at.x + i, high - 1);
                        block[i] = load(0, start, pitch, wide, row, at.y);
                    }
                }
                block = turned != 0 ? transpose(block) : block;
                EACH_ROW(i) {
                    registers[i] = add_products(registers[i], SLOT(slot, depth, ROW(i), first + j), block);
                }
            }
        }
    }
}

// The sum (code 0) or the maximum of each of a slot's rows.
void reduce_rows(const uint width, const uint slot, const uint code) {
    float nothing = code == 0 ? 0.0 : uintBitsToFloat(0xff800000u), total = nothing;
    for (uint k = 0; k < QUADS_IN(width); ++k) {
        vec4 quad = SLOT(slot, width, min(me, ROWS - 1), k);
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            float next = 4 * k + i < width ? quad[i] : nothing;
            total = code == 0 ? total + next : any(bvec2(total < next, is_nan(next))) ? next : total;
        }
    }
    registers[0] = vec4(total);
}

#define LINE (partials + WORKGROUP * line)
#define ADDS all(bvec2(REPEATS != 0, top >= gl_NumWorkGroups.x * ROWS))

// Adds the products of `a`'s columns with `b`'s, summed over the rows, to a (depth, width) matrix.
void outer(const uint width, const uint depth, const uint a, const uint b, const uint result) {
    uint count = QUADS_IN(depth), together = count > LANES ? 2 : 1;
    [[dont_unroll]] for (uint first = LANE < LANES ? LANE : count; first < count; first += together * LANES) {
        vec4 sums[8];
        [[unroll]] for (uint i = 0; i < 4 * together; ++i) {
            sums[i] = vec4(0);
        }
        if (ADDS) {
            [[unroll]] for (uint i = 0; i < 4 * together; ++i) {
                uint k = min(4 * (first + i / 4 * LANES) + i % 4, depth - 1);
                sums[i] = load(LINE, result, width, width, k, QUAD);
            }
        }
        [[dont_unroll]] for (uint four = 0; four < ROWS; four += 4) {
            [[unroll]] for (uint row = 0; row < 4; ++row) {
                vec4 right = SLOT(b, width, four + row, QUAD);
                [[unroll]] for (uint j = 0; j < together; ++j) {
                    vec4 left = SLOT(a, depth, four + row, min(first + j * LANES, count - 1));
                    sums[4 * j] = fma(left.xxxx, right, sums[4 * j]);
                    sums[4 * j + 1] = fma(left.yyyy, right, sums[4 * j + 1]);
                    sums[4 * j + 2] = fma(left.zzzz, right, sums[4 * j + 2]);
                    sums[4 * j + 3] = fma(left.wwww, right, sums[4 * j + 3]);
                }
            }
        }
        [[unroll]] for (uint i = 0; i < 4 * together; ++i) {
            uint k = 4 * (first + i / 4 * LANES) + i % 4;
            if (k < depth) {
                store(LINE, result, width, k, sums[i]);
            }
        }
    }
}

void sum_columns(const uint width, const uint slot, const uint result) {
    if (LANE == 0) {
        vec4 earlier = vec4(0), sum = vec4(0);
        if (ADDS) {
            earlier = load(LINE, result, width, width, 0, QUAD);
        }
        [[dont_unroll]] for (uint eight = 0; eight < ROWS; eight += 8) {
            [[unroll]] for (uint row = 0; row < 8; ++row) {
                sum += SLOT(slot, width, eight + row, QUAD);
            }
        }
        store(LINE, result, width, 0, earlier + sum);
    }
}

// In the order of `Function` in row_program.py.
void program() {
    wait();
    touch(0u, 0u, 1u);
    from_slot(0u, 1u, 0u, 1u);
    from_arena(0u, 1u, 0u, 0u, 1u);
    from_literal(0u, 1u, 0u);
    to_second(1u);
    apply(1u, 2u);
    to_slot(1u, 0u);
    to_arena(1u, 0u);
    fetch(1u, 1u, 0u, 0u);
    shelve(1u, 1u, 0u);
    product(1u, 1u, 0u, 0u, 0u, 0u, 0u);
    reduce_rows(1u, 0u, 0u);
    outer(1u, 1u, 0u, 0u, 0u);
    sum_columns(1u, 0u, 0u);
}

void main() {
    touched = 0;
    top = WORKGROUP * ROWS;
    do {
        // Were `me` plainly the same for every tile, drivers would work out every address before
        // the loop, and run out of registers to keep them in.
        me = (LOCAL + (REPEATS != 0 ? top >> 31 : 0)) % GROUP;
        program();
        barrier();
        top += gl_NumWorkGroups.x * ROWS;
    } while (all(bvec2(REPEATS != 0, top < rows)));
    // This never happens, but the driver cannot know that, and so keeps what `touch` loads.
    if (touched == rows && line == 1) {
        arena[partials] = 0.0;
    }
}
