// What product.comp and product_mixed.comp share: which tile a workgroup takes, the loop that
// brings its operands to shared memory, and how its results are stored.
//
// A workgroup takes one tile of one layer over one part of the depth, which z picks. Each part has
// its own copy of the output, for a later dispatch to sum. The includer defines TILE_ROWS,
// TILE_COLUMNS, and TILE_QUADS: the shared memory that both operands take for DEPTH of the depth.

// With room for two tiles, one is filled while slower invocations still read the other.
const bool ALTERNATES = SHARED >= 2 * TILE_QUADS;
const uint LEFT_QUADS = DEPTH * TILE_ROWS / 4, RIGHT_QUADS = DEPTH * TILE_COLUMNS / 4;

// These take the start of the tile in shared memory. `at` is a depth and a place across the tile.
void shelve(uint tile, const uint side, uvec2 at, vec4 quad);
void multiply(uint tile);

uint layer, top, side_of_tile;
Asked lefts[DIVIDE_UP(LEFT_QUADS, GROUP)], rights[DIVIDE_UP(RIGHT_QUADS, GROUP)];

// The depth and the place across a tile of a quad, so that neighbours load neighbouring floats.
uvec2 spot(uint quad, uint across, bool along_depth) {
    return along_depth ? uvec2(quad % (DEPTH / 4) * 4, quad / (DEPTH / 4))
                       : uvec2(quad / (across / 4), quad % (across / 4) * 4);
}

// An invocation's quads are evenly spaced, which lets the driver work out most of each address once.
#define SPOT(i, quads, across, along_depth) (spot(LOCAL % quads, across, along_depth) + spot(i * GROUP, across, along_depth))
#define LEFT_SPOT(i) SPOT(i, LEFT_QUADS, TILE_ROWS, LEFT_ALONG_DEPTH)
#define RIGHT_SPOT(i) SPOT(i, RIGHT_QUADS, TILE_COLUMNS, RIGHT_ALONG_DEPTH)

void ask_for_tiles(uint first, uint end) {
    [[unroll]] for (uint i = 0; i * GROUP < LEFT_QUADS; ++i) {
        lefts[i] = ask_left(layer, top + LEFT_SPOT(i).y, first + LEFT_SPOT(i).x, end);
    }
    [[unroll]] for (uint i = 0; i * GROUP < RIGHT_QUADS; ++i) {
        rights[i] = ask_right(layer, side_of_tile + RIGHT_SPOT(i).y, first + RIGHT_SPOT(i).x, end);
    }
}

// False if this workgroup is one of those that only fill up the grid.
bool find_tile() {
    uint across = DIVIDE_UP(columns, TILE_COLUMNS), down = DIVIDE_UP(rows, TILE_ROWS), band = WORKGROUP / across;
    layer = band / down;
    top = (band - layer * down) * TILE_ROWS;
    side_of_tile = (WORKGROUP - band * across) * TILE_COLUMNS;
    return layer < stack;
}

// Each turn asks for the next tiles, and multiplies the last ones while those arrive.
void multiply_part() {
    uint first = gl_WorkGroupID.z * part_depth, end = min(depth, first + part_depth), tile = 0;
    ask_for_tiles(first, end);
    [[dont_unroll]] do {
        [[unroll]] for (uint i = 0; i * GROUP < LEFT_QUADS; ++i) {
            if (LEFT_QUADS >= GROUP || LOCAL < LEFT_QUADS) {
                shelve(tile, LEFT, LEFT_SPOT(i), answer(LEFT, lefts[i]));
            }
        }
        [[unroll]] for (uint i = 0; i * GROUP < RIGHT_QUADS; ++i) {
            if (RIGHT_QUADS >= GROUP || LOCAL < RIGHT_QUADS) {
                shelve(tile, RIGHT, RIGHT_SPOT(i), answer(RIGHT, rights[i]));
            }
        }
        first += DEPTH;
        if (first < end) {
            ask_for_tiles(first, end);
        }
        barrier();
        multiply(tile);
        if (ALTERNATES) {
            tile = TILE_QUADS - tile;
        } else {
            barrier();
        }
    } while (first < end);
}

// Four results in a row, and the chain's operands for them.
struct Results {
    uvec4 indices;
    bvec4 inside;
    Operands operands;
};

// `row` and `column` count from the tile's corner.
Results results_at(uint row, uint column) {
    Results found;
    row += top;
    column += side_of_tile;
    uint first = result_index(layer, min(row, rows - 1), min(column, columns - 4));
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        found.inside[i] = all(bvec2(row < rows, column + i < columns));
        found.indices[i] = IN_QUADS ? first + i : result_index(layer, min(row, rows - 1), min(column + i, columns - 1));
    }
    found.operands = fetch(found.indices, 4);
    return found;
}

void store_results(Results results, vec4 sums) {
    uint start = result + gl_WorkGroupID.z * stack * rows * columns;
    store(start, results.indices, results.inside, evaluate(results.operands, sums, 4), 4);
    if (CHAIN_KEPT != 0) {
        store_at(starts[1].y, HAS_BIT(CHAIN_ALIGNED, 5), results.indices, results.inside, kept_values, 4);
    }
}
