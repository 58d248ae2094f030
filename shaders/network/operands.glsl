// What the product kernels are given, and where their matrices' elements lie.
//
// MODE 0 reads strided matrices. The other modes are convolution (1) and its gradients for the
// images (2) and the filters (3): their matrices are never stored, but read from dense
// (batch, channels, height, width) tensors as the tiles load. CHANNELS and FILTERS are one group's.

layout(push_constant) uniform Push {
    uint stack, rows, columns, depth, part_depth, result;
    uint left, left_pitch, left_layer, right, right_pitch, right_layer;
#ifdef ROW_ID
    uvec4 row_starts[2];
#endif
    uvec4 starts[2];
};

#include "chain.glsl"

layout(constant_id = OWN_ID) const uint DOWN = 1;
layout(constant_id = OWN_ID + 1) const uint ALONG = 1;
layout(constant_id = OWN_ID + 2) const uint HIGH = 8;
layout(constant_id = OWN_ID + 3) const uint WIDE = 16;
layout(constant_id = OWN_ID + 4) const uint DEPTH = 16;
// The shared memory that the kernel has, in quads.
layout(constant_id = OWN_ID + 5) const uint SHARED = 512;
// Whether the last turn reaches past the depth.
layout(constant_id = OWN_ID + 6) const uint RAGGED = 1;
layout(constant_id = OWN_ID + 7) const uint MODE = 1;
layout(constant_id = OWN_ID + 8) const uint LEFT_TURNED = 0;
layout(constant_id = OWN_ID + 9) const uint RIGHT_TURNED = 0;
// Whether every quad is a whole vec4 of its buffer.
layout(constant_id = OWN_ID + 10) const uint LEFT_ALIGNED = 0;
layout(constant_id = OWN_ID + 11) const uint RIGHT_ALIGNED = 0;
#define SIZE(name, n) layout(constant_id = OWN_ID + n) const uint name = 1;
SIZE(CHANNELS, 12) SIZE(HEIGHT, 13) SIZE(WIDTH, 14) SIZE(FILTERS, 15) SIZE(OUT_HEIGHT, 16) SIZE(OUT_WIDTH, 17)
SIZE(FILTER_HEIGHT, 18) SIZE(FILTER_WIDTH, 19) SIZE(STRIDE_Y, 20) SIZE(STRIDE_X, 21)
SIZE(PAD_Y, 22) SIZE(PAD_X, 23) SIZE(GAP_Y, 24) SIZE(GAP_X, 25)
// Only cooperative matrices have a use for these.
layout(constant_id = OWN_ID + 26) const uint SIDE = 16;
layout(constant_id = OWN_ID + 27) const uint TEAM_SIZE = 32;

#define LEFT 0
#define RIGHT 1
#define IS_ALIGNED(side) ((side == LEFT ? LEFT_ALIGNED : RIGHT_ALIGNED) != 0)

vec4 from_arena(const uint side, uvec4 indices, bvec4 wanted) {
    uvec4 at = mix(uvec4(0), indices, wanted);
    if (IS_ALIGNED(side)) {
        return quads[at.x / 4];
    }
    return vec4(arena[at.x], arena[at.y], arena[at.z], arena[at.w]);
}

// Loading has two steps, so that a kernel can `ask` for many quads before it needs any `answer`. An
// element that is not `wanted` is zero.
#ifdef WEIGHTS
// The side whose operand lies in a buffer of its own.
layout(constant_id = OWN_ID + 28) const uint STORED = RIGHT;
#define WEIGHT_ID OWN_ID + 29
#define SCALES_AT starts[1].z
#define ZEROS_AT starts[1].w
#include "weights.glsl"

struct Asked {
    vec4 plain;
    Coded weights;
    bvec4 wanted;
};

Asked ask(const uint side, uvec4 indices, bvec4 wanted) {
    Asked asked;
    asked.wanted = IS_ALIGNED(side) ? wanted.xxxx : wanted;
    if (side == STORED) {
        asked.weights = coded(mix(uvec4(0), indices, asked.wanted), IS_ALIGNED(side));
    } else {
        asked.plain = from_arena(side, indices, wanted);
    }
    return asked;
}

vec4 answer(const uint side, Asked asked) {
    return side == STORED ? mix(vec4(0), widened(asked.weights, IS_ALIGNED(side)), asked.wanted) : asked.plain;
}
#else
#define Asked vec4
#define ask from_arena
#define answer(side, asked) (asked)
#endif

#define AREA (HEIGHT * WIDTH)
#define OUT_AREA (OUT_HEIGHT * OUT_WIDTH)
#define TAPS (FILTER_HEIGHT * FILTER_WIDTH)
// The way that a quad runs, which is the way that memory does.
#define LEFT_ALONG_DEPTH (LEFT_TURNED == 0)
#define RIGHT_ALONG_DEPTH (RIGHT_TURNED != 0)

// Where the pixel lies that a weight multiplies for the output `further` along the row from `place`.
//
// Coordinates in the padding wrap around, and so fail the same test as those past the far edge.
// The index is a sum of the place's part and the weight's, so that each can be worked out once.
uint pixel(uint layer, uint weight, uint place, uint further, bool wanted) {
    uint y = place % OUT_AREA / OUT_WIDTH * STRIDE_Y - PAD_Y, x = place % OUT_WIDTH * STRIDE_X - PAD_X;
    uint down = weight % TAPS / FILTER_WIDTH * GAP_Y, along = weight % FILTER_WIDTH * GAP_X + further * STRIDE_X;
    uint corner = right + (place / OUT_AREA * stack + layer) * CHANNELS * AREA + y * WIDTH + x;
    wanted = all(bvec3(wanted, PAD_Y == 0 || y + down < HEIGHT, PAD_X == 0 || x + along < WIDTH));
    return OR_ZEROS(wanted, corner + (weight / TAPS * AREA + down * WIDTH + along));
}

// Where the output lies that one tap of one filter made from the pixel at `place`.
uint reached(uint layer, uint tap, uint place, bool wanted) {
    uint y = place % AREA / WIDTH + PAD_Y, up = tap % TAPS / FILTER_WIDTH * GAP_Y;
    uint x = place % WIDTH + PAD_X, back = tap % FILTER_WIDTH * GAP_X;
    uvec2 found = uvec2(y - up, x - back) / uvec2(STRIDE_Y, STRIDE_X);
    bool hit = ((y - up) % STRIDE_Y | (x - back) % STRIDE_X) == 0;
    wanted = all(bvec4(wanted, hit, found.x < OUT_HEIGHT, found.y < OUT_WIDTH));
    uint image = right + (place / AREA * stack + layer) * FILTERS * OUT_AREA, plane = tap / TAPS * OUT_AREA;
    if (STRIDE_Y * STRIDE_X == 1) {
        return OR_ZEROS(wanted, image + y * OUT_WIDTH + x + (plane - up * OUT_WIDTH - back));
    }
    return OR_ZEROS(wanted, image + plane + found.x * OUT_WIDTH + found.y);
}

uint left_index(uint layer, uint row, uint k) {
    if (MODE < 2) {
        return layer * left_layer + (LEFT_TURNED != 0 ? k * left_pitch + row : row * left_pitch + k);
    }
    if (MODE == 2) {
        return ((layer * FILTERS + k / TAPS) * CHANNELS + row) * TAPS + k % TAPS;
    }
    return ((k / OUT_AREA * stack + layer) * FILTERS + row) * OUT_AREA + k % OUT_AREA;
}

// Of the convolutions, only one with filters of 1 by 1 has its right operand in memory.
uint right_index(uint layer, uint column, uint k) {
    if (MODE != 0) {
        return ((column / AREA * stack + layer) * CHANNELS + k) * AREA + column % AREA;
    }
    return layer * right_layer + (RIGHT_TURNED != 0 ? column * right_pitch + k : k * right_pitch + column);
}

// The places across a matrix, and along its depth, of a quad's elements. A place past the matrix
// has no result, so it may stand for any other.
void spread(const uint side, bool along_depth, uint place, uint k, uint length, out uvec4 places, out uvec4 ks) {
    ks = along_depth ? four_from(k, 1) : uvec4(k);
    places = along_depth ? uvec4(min(place, length - 1))
           : IS_ALIGNED(side) ? four_from(min(place, length - 4), 1) : min(four_from(place, 1), length - 1);
}

bvec4 are_before(uvec4 ks, uint end) {
    return RAGGED != 0 ? lessThan(ks, uvec4(end)) : bvec4(true);
}

Asked ask_left(uint layer, uint row, uint k, uint end) {
    uvec4 places, ks, indices;
    spread(LEFT, LEFT_ALONG_DEPTH, row, k, rows, places, ks);
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        indices[i] = left + left_index(layer, places[i], ks[i]);
    }
    return ask(LEFT, indices, are_before(ks, end));
}

Asked ask_right(uint layer, uint column, uint k, uint end) {
    uvec4 places, ks, indices;
    spread(RIGHT, RIGHT_ALONG_DEPTH, column, k, columns, places, ks);
    bvec4 wanted = are_before(ks, end);
    if (MODE == 0 || RIGHT_ALIGNED != 0) {
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            indices[i] = right + right_index(layer, places[i], ks[i]);
        }
        return ask(RIGHT, indices, wanted);
    }
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        uvec2 at = MODE == 3 ? uvec2(places[i], ks[i]) : uvec2(ks[i], places[i]);
        indices[i] = MODE == 2 ? reached(layer, at.x, at.y, wanted[i]) : pixel(layer, at.x, at.y, 0, wanted[i]);
    }
    return ask(RIGHT, indices, bvec4(true));
}

uint result_index(uint layer, uint row, uint column) {
    if (MODE == 0 || MODE == 3) {
        return (layer * rows + row) * columns + column;
    }
    uint area = MODE == 1 ? OUT_AREA : AREA;
    return ((column / area * stack + layer) * rows + row) * area + column % area;
}
