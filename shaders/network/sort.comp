// One pass of a stable merge sort of a scatter's indices: `ways` sorted runs of `run` become one.
//
// A list is `count` rows of the output, followed by the places that they had at first. The first
// pass, whose `run` is 1, reads the indices themselves, and gives the row `rows` to any that names
// none. One invocation moves one entry, to the place that it finds by searching each of the runs.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "arena.glsl"
#include "../common/math.glsl"

layout(push_constant) uniform Push { uint count, result, list, run, ways, rows; uvec2 padding; };

float row_at(uint place) {
    float row = arena[list + place];
    bool is_row = all(bvec4(is_finite(row), row >= 0.0, row < float(rows), row == floor(row)));
    return is_row ? row : float(rows);
}

void main() {
    uint own = GLOBAL;
    if (own >= count) {
        return;
    }
    float row = row_at(own);
    uint first = own - own % (run * ways), end = min(first + run * ways, count), place = first;
    for (uint start = first; start < end; start += run) {
        uint low = start, high = min(start + run, end);
        while (low < high) {
            uint middle = (low + high) / 2;
            float other = row_at(middle);
            if (other < row || (other == row && middle < own)) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        place += low - start;
    }
    arena[result + place] = row;
    arena[result + count + place] = run == 1 ? float(own) : arena[list + count + own];
}
