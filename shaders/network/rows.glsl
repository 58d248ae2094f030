// Carries a tile of ROWS rows through a whole run of operators, forward and backward, without
// leaving the workgroup. kpcore/compiler/network/row_program.py lists the calls to make, and
// kpcore/compiler/linking.py puts them in `program`. Their arguments are constants, so loops unroll.
// The kernel that includes this adds the matrix products.
//
// A value is (ROWS, width). An invocation holds one quad of columns in up to eight rows, in a bank
// of registers. A value that other invocations need goes to a slot of shared memory, with zeros
// past its last row and column. Sums over the rows end in the workgroup's own line of `partials`,
// and a later dispatch adds the lines up.

#include "arena.glsl"
#include "operators.glsl"

layout(push_constant) uniform Push { uint rows, partials, line, groups; };

layout(constant_id = 0) const uint ROWS = 8;
layout(constant_id = 1) const uint SHARED = 1;
// Whether a workgroup takes more than one tile.
layout(constant_id = 2) const uint REPEATS = 0;
// How many sums of columns, and of products, an invocation keeps from tile to tile.
layout(constant_id = 3) const uint TOTALS = 1;
layout(constant_id = 4) const uint KEPT = 1;

// A kernel that never reads what it writes says so, which lets drivers move its loads past barriers.
#ifdef HOISTS
layout(std430, binding = 0) readonly restrict buffer Given { float given[]; };
layout(std430, binding = 0) readonly restrict buffer GivenQuads { vec4 given_quads[]; };
#else
#define given arena
#define given_quads quads
#endif

shared uvec4 slots[SHARED];
// Bank 0 is the current value, and bank 1 the second operand. The rest hold values for later.
vec4 registers[8 * 5];
float totals[TOTALS];
uint top, me, touched;

#define QUADS_IN(width) ((width + 3) / 4)
#define LANES (GROUP / QUADS_IN(width))
#define QUAD (me % QUADS_IN(width))
#define LANE (me / QUADS_IN(width))
#define EACH_ROW(i) [[unroll]] for (uint i = 0; i < DIVIDE_UP(ROWS, LANES); ++i)
// Invocations with no row of their own repeat the last one, and store nothing.
#define ALL_BUSY (LANES * QUADS_IN(width) == GROUP && ROWS % LANES == 0)
#define ROW(i) (ALL_BUSY ? LANE + i * LANES : min(LANE + i * LANES, ROWS - 1))
#define OWNS(i) any(bvec2(ALL_BUSY, all(bvec2(LANE < LANES, LANE + i * LANES < ROWS))))
#define LINE (partials + WORKGROUP * line)
#define IS_FIRST any(bvec2(REPEATS == 0, top < groups * ROWS))
#define IS_LAST any(bvec2(REPEATS == 0, top + groups * ROWS >= rows))
// The odd pitch spreads a column over the banks of shared memory.
#define PITCH(width) (QUADS_IN(width) | 1)

vec4 slot_quad(const uint slot, const uint width, const uint row, const uint quad);
float slot_float(const uint slot, const uint width, const uint row, const uint column);
void fill_slot(const uint slot, const uint width, const uint row, const vec4 value);
void program();

// A quad of a matrix at `base + start`, where `base` is a multiple of 4. Columns past the last
// repeat it.
vec4 load(const uint base, const uint start, const uint pitch, const uint width, const uint row, const uint quad) {
    if ((start | pitch | width) % 4 == 0) {
        return given_quads[base / 4 + start / 4 + row * (pitch / 4) + quad];
    }
    uvec4 at = base + start + row * pitch + min(4 * quad + uvec4(0, 1, 2, 3), width - 1);
    return vec4(given[at.x], given[at.y], given[at.z], given[at.w]);
}

void store(const uint base, const uint start, const uint width, const uint row, const uint quad,
           const vec4 value) {
    if ((start | width) % 4 == 0) {
        quads[base / 4 + start / 4 + row * (width / 4) + quad] = value;
        return;
    }
    // Indexing a constant vector takes an instruction about which Godot prints a complaint.
    vec4 parts = value;
    [[unroll]] for (uint i = 0; i < min(width, 4); ++i) {
        if (4 * quad + i < width) {
            arena[base + start + row * width + 4 * quad + i] = parts[i];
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

// A slot of width 1 stands for every column.
void from_slot(const uint side, const uint width, const uint slot, const uint slot_width) {
    EACH_ROW(i) {
        vec4 quad = slot_quad(slot, slot_width, ROW(i), slot_width >= width ? QUAD : 0);
        registers[8 * side + i] = slot_width >= width ? quad : quad.xxxx;
    }
}

// So does an operand.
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

void move(const uint to, const uint width, const uint from) {
    EACH_ROW(i) {
        registers[8 * to + i] = registers[8 * from + i];
    }
}

void apply(const uint width, const uint code) {
    EACH_ROW(i) {
        vec4 a = registers[i], b = registers[8 + i];
        // With an index instead of this rotation, NVIDIA's driver may keep both in slow memory.
        [[unroll]] for (uint j = 0; j < 4; ++j) {
            a = vec4(a.yzw, j < width ? operate(code, a.x, b.x) : a.x);
            b = b.yzwx;
        }
        registers[i] = a;
    }
}

void to_slot(const uint width, const uint slot) {
    EACH_ROW(i) {
        uvec4 columns = width % 4 == 0 ? uvec4(0) : 4 * QUAD + uvec4(0, 1, 2, 3);
        bvec4 kept = lessThan(columns, uvec4(top + ROW(i) < rows ? width : 0));
        if (OWNS(i)) {
            fill_slot(slot, width, ROW(i), mix(vec4(0), registers[i], kept));
        }
    }
}

void to_arena(const uint width, const uint start) {
    EACH_ROW(i) {
        if (all(bvec2(OWNS(i), top + ROW(i) < rows))) {
            store(0, start, width, top + ROW(i), QUAD, registers[i]);
        }
    }
}

// The sum (code 0) or the maximum of each of a slot's rows.
void reduce_rows(const uint width, const uint slot, const uint code) {
    // A maximum starts from a value of the row, since a driver may assume that there is no infinity.
    float nothing = code == 0 ? 0.0 : slot_quad(slot, width, min(me, ROWS - 1), 0).x, total = nothing;
    for (uint k = 0; k < QUADS_IN(width); ++k) {
        vec4 quad = slot_quad(slot, width, min(me, ROWS - 1), k);
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            float next = 4 * k + i < width ? quad[i] : nothing;
            total = code == 0 ? total + next : any(bvec2(total < next, is_nan(next))) ? next : total;
        }
    }
    registers[0] = vec4(total);
}

// The last invocations take a column each, since the first ones have the narrow layers to do.
// Where the rows come in several parts, their totals meet at the start of shared memory.
void sum_columns(const uint width, const uint slot, const uint total, const uint result, const uint parts) {
    [[unroll]] for (uint i = 0; i < DIVIDE_UP(width, GROUP); ++i) {
        uint place = (i + 1) * GROUP - 1 - me, part = parts > 1 ? place / width : 0;
        if (place < width * parts) {
            vec4 sums = vec4(0);
            [[unroll]] for (uint row = 0; row < ROWS / parts; ++row) {
                sums = vec4(sums.yzw, sums.x + slot_float(slot, width, row * parts + part, place - part * width));
            }
            totals[total + i] += (sums.x + sums.y) + (sums.z + sums.w);
        }
        if (all(bvec2(IS_LAST, parts > 1))) {
            barrier();
            slots[place / 4][place % 4] = floatBitsToUint(totals[total]);
            barrier();
            [[unroll]] for (uint other = 1; other < parts; ++other) {
                uint from = place % width + other * width;
                totals[total] += uintBitsToFloat(slots[from / 4][from % 4]);
            }
        }
        if (all(bvec2(IS_LAST, place < width))) {
            arena[LINE + result + place] = totals[total + i];
        }
    }
}

// `program` starts with these, in the order of `Function` in row_program.py.
#define COMMON_CALLS \
    wait(); touch(0u, 0u, 1u); from_slot(0u, 1u, 0u, 1u); from_arena(0u, 1u, 0u, 0u, 1u); \
    from_literal(0u, 1u, 0u); move(1u, 1u, 0u); apply(1u, 2u); to_slot(1u, 0u); to_arena(1u, 0u); \
    reduce_rows(1u, 0u, 0u); sum_columns(1u, 0u, 0u, 0u, 1u);

void main() {
    touched = 0;
    [[unroll]] for (uint i = 0; i < TOTALS; ++i) {
        totals[i] = 0.0;
    }
    top = WORKGROUP * ROWS;
    do {
        // Were `me` plainly the same for every tile, drivers would work out every address before
        // the loop, and run out of registers to keep them in.
        me = (LOCAL + (REPEATS != 0 ? top >> 31 : 0)) % GROUP;
        program();
        barrier();
        top += groups * ROWS;
    } while (all(bvec2(REPEATS != 0, top < rows)));
    // This never happens, but the driver cannot know that, and so keeps what `touch` loads.
    if (touched == rows && line == 1) {
        arena[partials] = 0.0;
    }
}
