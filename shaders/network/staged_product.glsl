// What the products of staged.glsl's copies are given, and how they store their sums.
//
//     MODE  Rows               Columns                     Depth
//     1     filters            cells                       taps and a cell's channels
//     2     a cell's channels  cells                       taps and filters
//     3     filters            taps and a cell's channels  cells
//
// `rows` counts blocks of SIDE, and so does `depth`, which leaves out the taps. `columns` counts
// blocks of BLOCK_COLUMNS. Each part of the depth has its own copy of the output.
//
// A team keeps DOWN by ALONG blocks of sums. If MIXED is defined it is a subgroup, and a block is a
// cooperative matrix. Otherwise it is one invocation, a block is 4 rows of one column, and
// there is no MODE 3. The includer defines TILE_CHUNKS, the shared memory that it needs for its operands.

layout(push_constant) uniform Push {
    uint count, rows, columns, depth, part_depth, result, left, right, cells, pitch;
    uvec2 padding;
    uvec4 starts[2];
};

#include "chain.glsl"

#define STAGED_ID OWN_ID
#include "staged.glsl"

layout(constant_id = OWN_ID + 21) const uint TEAM_SIZE = 32;
layout(constant_id = OWN_ID + 22) const uint DOWN = 1;
layout(constant_id = OWN_ID + 23) const uint ALONG = 1;
// A workgroup's teams are HIGH by WIDE.
layout(constant_id = OWN_ID + 24) const uint HIGH = 1;
// How much of the depth a turn of the loop takes.
layout(constant_id = OWN_ID + 25) const uint RUNS = 1;

// The odd pitches spread rows over the banks of shared memory.
const uint ROW_PITCH = ROW_CHUNKS | 1, COLUMN_PITCH = SIDE / 4 | 1;
#ifdef MIXED
const uint BLOCK_COLUMNS = SIDE, RESULT_QUADS = TEAMS * SIDE * COLUMN_PITCH;
const uint QUADS_EACH = SIDE * SIDE / 4 / TEAM_SIZE;
#else
#define Sums vec4
#define TEAMS GROUP
#define TEAM LOCAL
const uint BLOCK_COLUMNS = 1, RESULT_QUADS = GROUP * ALONG, QUADS_EACH = 1;
#endif
const uint WIDE = TEAMS / HIGH;

// The operands, and at the end some of the sums.
shared uvec4 tiles[TILE_CHUNKS > RESULT_QUADS ? TILE_CHUNKS : RESULT_QUADS];

Sums sums[DOWN * ALONG];

// Finds an element's place in the output, and tells whether it has one.
bool find_result(uint row, uint column, out uint index) {
    if (MODE == 3) {
        return find_weight(row, column / SIDE / TAPS * SIDE + column % SIDE, column / SIDE % TAPS, index);
    }
    if (MODE == 2) {
        uvec3 pixel = pixel_of(column, row);
        index = (pixel.z * HEIGHT + pixel.x) * WIDTH + pixel.y;
        return all(bvec2(column < cells, is_pixel(pixel, row)));
    }
    uint y = column % CELLS / CELLS_X, x = column % CELLS_X;
    index = ((column / CELLS * FILTERS + row) * OUT_HEIGHT + y) * OUT_WIDTH + x;
    return all(bvec4(column < cells, row < FILTERS, y < OUT_HEIGHT, x < OUT_WIDTH));
}

// Stores the quads of sums that start at `row` and lie `apart`, in one column.
void store_quads(vec4 found[QUADS_EACH], uint row, uint apart, uint column, uint part) {
    // A store would hold up the loads after it, so all the chains run before any is stored.
    uvec4 indices[QUADS_EACH];
    bvec4 inside[QUADS_EACH];
    [[unroll]] for (uint n = 0; n < QUADS_EACH; ++n) {
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            uint index;
            inside[n][i] = find_result(row + n * apart + i, column, index);
            indices[n][i] = inside[n][i] ? index : 0;
        }
        found[n] = evaluate(fetch(indices[n], 4), found[n], 4);
    }
    [[unroll]] for (uint n = 0; n < QUADS_EACH; ++n) {
        store(result + part * count, indices[n], inside[n], found[n], 4);
    }
}

// Stores a team's blocks, from the one at `top` and `side`. They go through shared memory, so that a
// few copies of the chain serve them all. Even a team that has no results must make this call.
void store_sums(uint top, uint side, uint part) {
    vec4 found[QUADS_EACH];
#ifdef MIXED
    uint room = TEAM * SIDE * COLUMN_PITCH, apart = TEAM_SIZE / SIDE;
    uint column = gl_SubgroupInvocationID % SIDE, quad = gl_SubgroupInvocationID / SIDE;
    [[dont_unroll]] for (uint pass = 0; pass < DOWN * ALONG; ++pass) {
        [[unroll]] for (uint own = 0; own < DOWN * ALONG; ++own) {
            if (own == pass) {
                coopMatStore(sums[own], tiles, room, COLUMN_PITCH, BY_COLUMNS);
            }
        }
        subgroupBarrier();
        [[unroll]] for (uint n = 0; n < QUADS_EACH; ++n) {
            found[n] = uintBitsToFloat(tiles[room + column * COLUMN_PITCH + n * apart + quad]);
        }
        uint row = (top + pass / ALONG) * SIDE + 4 * quad;
        store_quads(found, row, 4 * apart, (side + pass % ALONG) * SIDE + column, part);
        subgroupBarrier();
    }
#else
    uint x = LOCAL % WIDE;
    [[dont_unroll]] for (uint pass = 0; pass < DOWN; ++pass) {
        [[unroll]] for (uint own = 0; own < DOWN * ALONG; ++own) {
            if (own / ALONG == pass) {
                tiles[LOCAL * ALONG + own % ALONG] = floatBitsToUint(sums[own]);
            }
        }
        barrier();
        // Neighbours store neighbouring columns, rather than their own.
        [[dont_unroll]] for (uint column = x; column < WIDE * ALONG; column += WIDE) {
            found[0] = uintBitsToFloat(tiles[(LOCAL - x) * ALONG + column]);
            store_quads(found, (top + pass) * SIDE, 0, side - x * ALONG + column, part);
        }
        barrier();
    }
#endif
}
