// Multiplies a (rows, depth) matrix by a (depth, columns) one, and applies a chain to the result.
//
// MODE 0 reads strided matrices. The other modes are convolution (1) and its gradients for the
// images (2) and the filters (3): their matrices are never stored, but read from dense
// (batch, channels, height, width) tensors as the tiles load.
//
// A workgroup takes a square tile of the result over one part of the depth, which z picks. Each
// part has its own copy of the output, and map.comp sums them. An invocation keeps TILE / 8 rows
// by TILE / 16 columns in registers.
//
// variant small: TILE=32 SHARED=1056
// variant large: TILE=64 SHARED=4096
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "arena.glsl"

layout(push_constant) uniform Push {
    uint rows, columns, depth, part_depth, result, left, left_pitch, right, right_pitch;
    uint words[23];
};

#include "chain.glsl"

layout(constant_id = 35) const uint MODE = 1;
layout(constant_id = 36) const uint LEFT_TURNED = 1;
layout(constant_id = 37) const uint RIGHT_TURNED = 1;
layout(constant_id = 38) const uint CHANNELS = 1;
layout(constant_id = 39) const uint HEIGHT = 1;
layout(constant_id = 40) const uint WIDTH = 1;
layout(constant_id = 41) const uint FILTERS = 1;
layout(constant_id = 42) const uint OUT_HEIGHT = 1;
layout(constant_id = 43) const uint OUT_WIDTH = 1;
layout(constant_id = 44) const uint FILTER_HEIGHT = 1;
layout(constant_id = 45) const uint FILTER_WIDTH = 1;
layout(constant_id = 46) const uint STRIDE_Y = 1;
layout(constant_id = 47) const uint STRIDE_X = 1;
layout(constant_id = 48) const uint PAD_Y = 1;
layout(constant_id = 49) const uint PAD_X = 1;

const uint AREA = HEIGHT * WIDTH, OUT_AREA = OUT_HEIGHT * OUT_WIDTH;
const uint TAPS = FILTER_HEIGHT * FILTER_WIDTH;
// The odd pitch spreads a column of a tile over the banks of shared memory.
const uint DEPTH = 16, PITCH = TILE + 1, RIGHT = DEPTH * PITCH, DOWN = TILE / 8, ALONG = TILE / 16;

// Both operands' tiles, and at the end the result's.
shared float tiles[SHARED];

// The pixel under one weight of a filter, at one place of the output. Coordinates in the padding
// wrap around, and so fail the same test as those past the far edge.
float pixel(uint weight, uint place) {
    uint y = place % OUT_AREA / OUT_WIDTH * STRIDE_Y + weight % TAPS / FILTER_WIDTH - PAD_Y;
    uint x = place % OUT_WIDTH * STRIDE_X + weight % FILTER_WIDTH - PAD_X;
    if (y >= HEIGHT || x >= WIDTH) {
        return 0.0;
    }
    return arena[right + (place / OUT_AREA * CHANNELS + weight / TAPS) * AREA + y * WIDTH + x];
}

// The output that one tap of one filter made from the pixel at `place`.
float reached(uint tap, uint place) {
    uint y = place % AREA / WIDTH + PAD_Y - tap % TAPS / FILTER_WIDTH;
    uint x = place % WIDTH + PAD_X - tap % FILTER_WIDTH;
    bool between = y % STRIDE_Y != 0 || x % STRIDE_X != 0;
    y /= STRIDE_Y;
    x /= STRIDE_X;
    if (between || y >= OUT_HEIGHT || x >= OUT_WIDTH) {
        return 0.0;
    }
    return arena[right + (place / AREA * FILTERS + tap / TAPS) * OUT_AREA + y * OUT_WIDTH + x];
}

float left_at(uint row, uint k) {
    if (MODE == 0) {
        return arena[left + (LEFT_TURNED != 0 ? k * left_pitch + row : row * left_pitch + k)];
    }
    if (MODE == 1) {
        return arena[left + row * depth + k];
    }
    uint run = MODE == 2 ? TAPS : OUT_AREA;
    return arena[left + (k / run * rows + row) * run + k % run];
}

float right_at(uint k, uint column) {
    if (MODE == 0) {
        uint at = RIGHT_TURNED != 0 ? column * right_pitch + k : k * right_pitch + column;
        return arena[right + at];
    }
    return MODE == 1 ? pixel(k, column) : MODE == 2 ? reached(k, column) : pixel(column, k);
}

// The depth and the place across a tile for a slot, so that neighbours load neighbouring floats.
uvec2 spot(uint slot, bool along_depth) {
    return along_depth ? uvec2(slot % DEPTH, slot / DEPTH) : uvec2(slot / TILE, slot % TILE);
}

void main() {
    uint across = (columns + TILE - 1) / TILE, part = gl_WorkGroupID.z;
    uint top = WORKGROUP / across * TILE, side = WORKGROUP % across * TILE;
    uint y = LOCAL / 16 * DOWN, x = LOCAL % 16, end = min(depth, (part + 1) * part_depth);
    float sums[DOWN * ALONG];
    [[unroll]] for (uint i = 0; i < DOWN * ALONG; ++i) {
        sums[i] = 0.0;
    }
    for (uint first = part * part_depth; first < end; first += DEPTH) {
        for (uint slot = LOCAL; slot < DEPTH * TILE; slot += GROUP) {
            uvec2 a = spot(slot, LEFT_TURNED == 0), b = spot(slot, RIGHT_TURNED != 0 || MODE == 3);
            bool has_left = first + a.x < end && top + a.y < rows;
            bool has_right = first + b.x < end && side + b.y < columns;
            tiles[a.x * PITCH + a.y] = has_left ? left_at(top + a.y, first + a.x) : 0.0;
            tiles[RIGHT + b.x * PITCH + b.y] = has_right ? right_at(first + b.x, side + b.y) : 0.0;
        }
        barrier();
        for (uint k = 0; k < min(DEPTH, end - first); ++k) {
            float factors[ALONG];
            [[unroll]] for (uint j = 0; j < ALONG; ++j) {
                factors[j] = tiles[RIGHT + k * PITCH + x + 16 * j];
            }
            [[unroll]] for (uint i = 0; i < DOWN; ++i) {
                float factor = tiles[k * PITCH + y + i];
                [[unroll]] for (uint j = 0; j < ALONG; ++j) {
                    sums[i * ALONG + j] += factor * factors[j];
                }
            }
        }
        barrier();
    }
    // Going through shared memory lets one copy of the chain serve all of the registers.
    [[unroll]] for (uint i = 0; i < DOWN * ALONG; ++i) {
        tiles[(y + i / ALONG) * TILE + x + 16 * (i % ALONG)] = sums[i];
    }
    barrier();
    for (uint slot = LOCAL; slot < TILE * TILE; slot += GROUP) {
        uint row = top + slot / TILE, column = side + slot % TILE, index = row * columns + column;
        if (MODE == 1 || MODE == 2) {
            uint area = MODE == 1 ? OUT_AREA : AREA;
            index = (column / area * rows + row) * area + column % area;
        }
        if (row < rows && column < columns) {
            arena[result + part * rows * columns + index] = chain(index, tiles[slot]);
        }
    }
}
