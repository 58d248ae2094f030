// Takes the sum (MODE 0) or the maximum (MODE 1) of each run of `span` values of a chain.
//
// Each run is cut into `parts`, and the output is (parts, count). LANES invocations share one
// part of one run. They are neighbours, unless ACROSS says that memory runs along the outputs.
//
// variant:
// variant short: SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "arena.glsl"

layout(push_constant) uniform Push {
    uint count, result, span, parts;
    uvec4 words[7];
};

#include "chain.glsl"

layout(constant_id = 42) const uint MODE = 0;
layout(constant_id = 43) const uint LANES = 1;
layout(constant_id = 44) const uint ACROSS = 0;

shared float pieces[GROUP];

float combine(float a, float b) {
    return MODE == 0 ? a + b : a < b || is_nan(b) ? b : a;
}

void main() {
    uint runs = GROUP / LANES, part = WORKGROUP % parts;
    uint lane = ACROSS != 0 ? LOCAL / runs : LOCAL % LANES;
    uint run = WORKGROUP / parts * runs + (ACROSS != 0 ? LOCAL % runs : LOCAL / LANES);
    uint share = (span + parts - 1) / parts, end = run < count ? min(span, (part + 1) * share) : 1;
    uint start = part * share + lane, first = start, base = run < count ? run * span : 0;
    float piece = 0.0;
    // Four at a time, and with no branch, so that their loads are in flight together. A maximum
    // starts from a value of the run, since a driver may assume that there is no infinity.
    do {
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            uint index = first + i * LANES;
            float value = chain(base + min(index, end - 1), 0.0);
            bool begins = MODE != 0 && index == start;
            piece = begins ? value : combine(piece, MODE != 0 || index < end ? value : 0.0);
        }
        first += 4 * LANES;
    } while (first < end);
    for (uint distance = LANES / 2; distance > 0; distance /= 2) {
        pieces[LOCAL] = piece;
        barrier();
        if (lane < distance) {
            piece = combine(piece, pieces[LOCAL + distance * (ACROSS != 0 ? runs : 1)]);
        }
        barrier();
    }
    if (lane == 0 && run < count) {
        arena[result + part * count + run] = piece;
    }
}
