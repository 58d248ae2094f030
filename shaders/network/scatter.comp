// Sums the rows of `values`, (entries, width), that share an index, from the list that sort.comp made.
//
// One index may take most of the list, so a first dispatch (MODE 0) sums each whole block of
// `block` entries. The second (MODE 1) finds each index's part of the list, and takes the blocks
// within it from those sums. One invocation takes one element of the output.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "arena.glsl"

layout(push_constant) uniform Push { uint count, result, values, width, list, entries, block, sums; };

layout(constant_id = 0) const uint MODE = 0;

// The first place in the list whose row is at least this.
uint search(uint row) {
    uint low = 0, high = entries;
    while (low < high) {
        uint middle = (low + high) / 2;
        if (uint(arena[list + middle]) < row) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

// Over places in the list, or over blocks. Four at a time, so that their loads are in flight together.
float total(uint first, uint end, uint column, bool of_blocks) {
    float sum = 0.0;
    for (; first < end; first += 4) {
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            uint at = min(first + i, end - 1);
            uint row = of_blocks ? sums + at * width : values + uint(arena[list + entries + at]) * width;
            float value = arena[row + column];
            sum += first + i < end ? value : 0.0;
        }
    }
    return sum;
}

void main() {
    uint index = GLOBAL, row = index / width, column = index % width;
    if (index >= count) {
        return;
    }
    if (MODE == 0) {
        arena[result + index] = total(row * block, (row + 1) * block, column, false);
        return;
    }
    uint first = search(row), end = search(row + 1);
    uint first_block = (first + block - 1) / block, end_block = max(end / block, first_block);
    arena[result + index] = total(first, min(first_block * block, end), column, false)
                          + total(first_block, end_block, column, true)
                          + total(end_block * block, end, column, false);
}
