// What the product kernels are given, and where their matrices' elements lie.
//
// MODE 0 reads strided matrices. The other modes are convolution (1) and its gradients for the
// images (2) and the filters (3): their matrices are never stored, but read from dense
// (batch, channels, height, width) tensors as the tiles load. CHANNELS and FILTERS are one group's.

layout(push_constant) uniform Push {
    uint stack, rows, columns, depth, part_depth, result;
    uint left, left_pitch, left_layer, right, right_pitch, right_layer;
    uvec4 words[5];
};

#include "chain.glsl"

layout(constant_id = 42) const uint DOWN = 1;
layout(constant_id = 43) const uint ALONG = 1;
layout(constant_id = 44) const uint HIGH = 8;
layout(constant_id = 45) const uint WIDE = 16;
layout(constant_id = 46) const uint DEPTH = 16;
layout(constant_id = 47) const uint MODE = 1;
layout(constant_id = 48) const uint LEFT_TURNED = 0;
layout(constant_id = 49) const uint RIGHT_TURNED = 0;
// Whether every quad is a whole vec4 of its buffer.
layout(constant_id = 50) const uint LEFT_ALIGNED = 0;
layout(constant_id = 51) const uint RIGHT_ALIGNED = 0;
layout(constant_id = 52) const uint CHANNELS = 1;
layout(constant_id = 53) const uint HEIGHT = 1;
layout(constant_id = 54) const uint WIDTH = 1;
layout(constant_id = 55) const uint FILTERS = 1;
layout(constant_id = 56) const uint OUT_HEIGHT = 1;
layout(constant_id = 57) const uint OUT_WIDTH = 1;
layout(constant_id = 58) const uint FILTER_HEIGHT = 1;
layout(constant_id = 59) const uint FILTER_WIDTH = 1;
layout(constant_id = 60) const uint STRIDE_Y = 1;
layout(constant_id = 61) const uint STRIDE_X = 1;
layout(constant_id = 62) const uint PAD_Y = 1;
layout(constant_id = 63) const uint PAD_X = 1;
layout(constant_id = 64) const uint GAP_Y = 1;
layout(constant_id = 65) const uint GAP_X = 1;

#ifdef WEIGHTS
// One operand lies in a buffer of its own: the left if this is 0, and the right if it is 1.
#ifndef STORED_ID
#define STORED_ID 66
#endif
layout(constant_id = STORED_ID) const uint STORED = 1;
#define WEIGHT_ID STORED_ID + 1
#define SCALES_AT words[4].z
#define ZEROS_AT words[4].w
#include "weights.glsl"

float operand_if(uint side, bool wanted, uint index) {
    return side != STORED ? read_if(wanted, index) : wanted ? weight(index) : 0.0;
}

vec4 operand_quad_if(uint side, bool wanted, uint index) {
    return side != STORED ? read_quad_if(wanted, index) : wanted ? weight_quad(index) : vec4(0);
}
#else
#define operand_if(side, wanted, index) read_if(wanted, index)
#define operand_quad_if(side, wanted, index) read_quad_if(wanted, index)
#endif

#define AREA (HEIGHT * WIDTH)
#define OUT_AREA (OUT_HEIGHT * OUT_WIDTH)
#define TAPS (FILTER_HEIGHT * FILTER_WIDTH)
// The way that a quad runs, which is the way that memory does.
#define LEFT_ALONG_DEPTH (LEFT_TURNED == 0)
#define RIGHT_ALONG_DEPTH (RIGHT_TURNED != 0)

// The depth and the place across a tile of a quad, so that neighbours load neighbouring floats.
uvec2 spot(uint quad, uint across, bool along_depth) {
    return along_depth ? uvec2(quad % (DEPTH / 4) * 4, quad / (DEPTH / 4))
                       : uvec2(quad / (across / 4), quad % (across / 4) * 4);
}

// Coordinates in the padding wrap around, and so fail the same test as those past the far edge.
// The index is a sum of the place's part and the weight's, so that each can be worked out once.
float pixel(uint layer, uint weight, uint place, bool wanted) {
    uint y = place % OUT_AREA / OUT_WIDTH * STRIDE_Y - PAD_Y, x = place % OUT_WIDTH * STRIDE_X - PAD_X;
    uint down = weight % TAPS / FILTER_WIDTH * GAP_Y, along = weight % FILTER_WIDTH * GAP_X;
    uint corner = right + (place / OUT_AREA * stack + layer) * CHANNELS * AREA + y * WIDTH + x;
    wanted = all(bvec3(wanted, PAD_Y == 0 || y + down < HEIGHT, PAD_X == 0 || x + along < WIDTH));
    return read_if(wanted, corner + (weight / TAPS * AREA + down * WIDTH + along));
}

// The output that one tap of one filter made from the pixel at `place`.
float reached(uint layer, uint tap, uint place, bool wanted) {
    uint y = place % AREA / WIDTH + PAD_Y, up = tap % TAPS / FILTER_WIDTH * GAP_Y;
    uint x = place % WIDTH + PAD_X, back = tap % FILTER_WIDTH * GAP_X;
    uvec2 found = uvec2(y - up, x - back) / uvec2(STRIDE_Y, STRIDE_X);
    bool hit = ((y - up) % STRIDE_Y | (x - back) % STRIDE_X) == 0;
    wanted = all(bvec4(wanted, hit, found.x < OUT_HEIGHT, found.y < OUT_WIDTH));
    uint image = right + (place / AREA * stack + layer) * FILTERS * OUT_AREA, plane = tap / TAPS * OUT_AREA;
    if (STRIDE_Y * STRIDE_X == 1) {
        return read_if(wanted, image + y * OUT_WIDTH + x + (plane - up * OUT_WIDTH - back));
    }
    return read_if(wanted, image + plane + found.x * OUT_WIDTH + found.y);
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

vec4 left_quad(uint layer, uint row, uint k, uint end) {
    if (LEFT_ALIGNED != 0) {
        return operand_quad_if(0, all(bvec2(row < rows, k < end)), left + left_index(layer, row, k));
    }
    vec4 quad;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        uvec2 at = LEFT_ALONG_DEPTH ? uvec2(row, k + i) : uvec2(row + i, k);
        quad[i] = operand_if(0, all(lessThan(at, uvec2(rows, end))), left + left_index(layer, at.x, at.y));
    }
    return quad;
}

vec4 right_quad(uint layer, uint column, uint k, uint end) {
    if (RIGHT_ALIGNED != 0) {
        return operand_quad_if(1, all(bvec2(column < columns, k < end)), right + right_index(layer, column, k));
    }
    vec4 quad;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        uvec2 at = RIGHT_ALONG_DEPTH ? uvec2(column, k + i) : uvec2(column + i, k);
        bool wanted = all(lessThan(at, uvec2(columns, end)));
        if (MODE == 0) {
            quad[i] = operand_if(1, wanted, right + right_index(layer, at.x, at.y));
        } else if (MODE == 2) {
            quad[i] = reached(layer, at.y, at.x, wanted);
        } else {
            at = MODE == 1 ? at.yx : at;
            quad[i] = pixel(layer, at.x, at.y, wanted);
        }
    }
    return quad;
}

uint result_index(uint layer, uint row, uint column) {
    if (MODE == 0 || MODE == 3) {
        return (layer * rows + row) * columns + column;
    }
    uint area = MODE == 1 ? OUT_AREA : AREA;
    return ((column / area * stack + layer) * rows + row) * area + column % area;
}
