// Copies one field of the next batch's records from one chunk of the data set into the arena.
//
// A chunk holds `chunk_rows` rows of `width` floats. One invocation copies up to eight. A short
// batch is filled with copies of its last row, which stay finite and are marked with a zero, so
// that they add nothing to the loss.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define CONTROL_ACCESS readonly
#include "arena.glsl"
#include "control.glsl"
#include "hash.glsl"

layout(std430, binding = 2) readonly buffer Chunk { float chunk[]; };
layout(std430, binding = 2) readonly buffer ChunkQuads { vec4 chunk_quads[]; };

layout(push_constant) uniform Push {
    uint validating, batch, width, first_row, chunk_rows, leads;
    uint field, marks, keys, padding;
    uvec2 more_padding;
};

// A permutation of [0, count) that needs no table: a Feistel network on the next even number of
// bits, applied until the result is in range.
uint shuffled(uint position, uint count, uint key) {
    uint bits = uint(findMSB(max(count, 2) - 1)) / 2 + 1, mask = (1u << bits) - 1;
    uvec4 keys_of_turns = uvec4(scramble(key), scramble(key + 1), scramble(key + 2), scramble(key + 3));
    do {
        [[unroll]] for (uint turn = 0; turn < 4; ++turn) {
            uint low = position & mask;
            position = low << bits | (position >> bits ^ scramble(low ^ keys_of_turns[turn]) & mask);
        }
    } while (position >= count);
    return position;
}

void main() {
    uint lanes = (width + 7) / 8, slot = GLOBAL / lanes, lane = GLOBAL % lanes;
    if (slot >= batch || phase != validating) {
        return;
    }
    uint count = phase_rows(validating), live = min(batch, count - cursor);
    uint row = cursor + min(slot, live - 1);
    if (validating == 0) {
        row = validation_rows + shuffled(row, count, scramble(scramble(seed) + epoch));
    }
    // This order is the same in every epoch, so no validation record is ever trained on.
    if (row < split_rows) {
        row = shuffled(row, split_rows, scramble(scramble(seed) - 1));
    }
    if (row - first_row < chunk_rows && width % 4 == 0) {
        uint from = (row - first_row) * width / 4, to = (field + slot * width) / 4;
        uint other = min(lane + lanes, width / 4 - 1);
        vec4 first = chunk_quads[from + lane], second = chunk_quads[from + other];
        quads[to + lane] = first;
        if (other == lane + lanes) {
            quads[to + other] = second;
        }
    } else if (row - first_row < chunk_rows) {
        float values[8];
        [[unroll]] for (uint i = 0; i < 8; ++i) {
            values[i] = chunk[(row - first_row) * width + min(lane + i * lanes, width - 1)];
        }
        [[unroll]] for (uint i = 0; i < 8; ++i) {
            if (lane + i * lanes < width) {
                arena[field + slot * width + lane + i * lanes] = values[i];
            }
        }
    }
    if (leads != 0 && lane == 0) {
        arena[marks + slot] = float(slot < live);
        arena[keys + slot] = float(scramble(scramble(scramble(~seed) + steps) + slot) >> 8);
    }
}
