// The copies that product_staged.comp multiplies. With them, any convolution has a stride of 1 and
// no padding, and a tap is a fixed distance along one long row of cells. If MIXED is defined they
// are float16, and SIDE is that of a cooperative matrix. Otherwise they are float32, and it is 4.
//
// A padded image is a grid of cells, one for each stop of the filter and some more for its reach.
// A cell holds PHASES_Y by PHASES_X pixels of each channel, as channels of its own. Images are
// stored as (blocks of SIDE such channels, cells, SIDE), with MARGIN cells of zeros before the
// first image. So any SIDE cells in a row are a matrix, and no load needs a test.
//
// Filters are stored as matrices: (blocks of the depth, taps, blocks of the rows, SIDE, SIDE).
// MODE is as in operands.glsl. The includer defines STAGED_ID, the first free constant.

layout(constant_id = STAGED_ID) const uint SIDE = 8;
layout(constant_id = STAGED_ID + 1) const uint MODE = 1;
layout(constant_id = STAGED_ID + 2) const uint CHANNELS = 1;
layout(constant_id = STAGED_ID + 3) const uint FILTERS = 1;
#define PAIR(name_y, name_x, id) \
    layout(constant_id = STAGED_ID + id) const uint name_y = 1; \
    layout(constant_id = STAGED_ID + id + 1) const uint name_x = 1;
PAIR(HEIGHT, WIDTH, 4)
PAIR(OUT_HEIGHT, OUT_WIDTH, 6)
PAIR(FILTER_HEIGHT, FILTER_WIDTH, 8)
PAIR(STRIDE_Y, STRIDE_X, 10)
PAIR(PAD_Y, PAD_X, 12)
PAIR(PHASES_Y, PHASES_X, 14)
// The cells between taps.
PAIR(GAP_Y, GAP_X, 16)
PAIR(CELLS_Y, CELLS_X, 18)
layout(constant_id = STAGED_ID + 20) const uint MARGIN = 0;

const uint PHASES = PHASES_Y * PHASES_X, CELLS = CELLS_Y * CELLS_X;
const uint TAPS_X = (FILTER_WIDTH + PHASES_X - 1) / PHASES_X;
const uint TAPS_Y = (FILTER_HEIGHT + PHASES_Y - 1) / PHASES_Y, TAPS = TAPS_Y * TAPS_X;

// The arena again, in chunks of 16 bytes. A copy starts at the first whole cache line of its room.
layout(std430, binding = 0) buffer Chunks { uvec4 chunks[]; };
#define FIRST_CHUNK(offset) ((offset + 31) / 32 * 8)
#ifdef MIXED
#define CHUNK_LENGTH 8
#define AS_CHUNK(quads) uvec4(HALVES(quads[0]), HALVES(quads[1]))
#else
#define CHUNK_LENGTH 4
#define AS_CHUNK(quads) floatBitsToUint(quads[0])
#endif
#define ROW_CHUNKS (SIDE / CHUNK_LENGTH)

// The row, the column and the plane of the pixel that a cell has as one of its channels.
// Coordinates in the padding wrap around, and so fail the same test as those past the far edge.
uvec3 pixel_of(uint cell, uint channel) {
    return uvec3(cell % CELLS / CELLS_X * STRIDE_Y + channel % PHASES / PHASES_X - PAD_Y,
                 cell % CELLS_X * STRIDE_X + channel % PHASES_X - PAD_X,
                 cell / CELLS * CHANNELS + channel / PHASES);
}

bool is_pixel(uvec3 pixel, uint channel) {
    return all(bvec3(pixel.x < HEIGHT, pixel.y < WIDTH, channel < CHANNELS * PHASES));
}

// Finds the weight that joins a cell's channel to an output, and tells whether there is one.
bool find_weight(uint made, uint channel, uint tap, out uint index) {
    uint y = tap / TAPS_X * PHASES_Y + channel % PHASES / PHASES_X;
    uint x = tap % TAPS_X * PHASES_X + channel % PHASES_X;
    index = ((made * CHANNELS + channel / PHASES) * FILTER_HEIGHT + y) * FILTER_WIDTH + x;
    return all(bvec4(made < FILTERS, channel < CHANNELS * PHASES, y < FILTER_HEIGHT, x < FILTER_WIDTH));
}
