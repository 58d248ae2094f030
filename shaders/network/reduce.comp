// Takes the sum (MODE 0) or the maximum (MODE 1) of each run of `span` values of a chain.
//
// Each run is cut into `parts`, and the output is (parts, count). `lanes` invocations share one
// part of one run. They are neighbours, unless `across` says that memory runs along the outputs.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "arena.glsl"

layout(push_constant) uniform Push {
    uint count, result, span, parts, lanes, across;
    uint words[26];
};

#include "chain.glsl"

layout(constant_id = 35) const uint MODE = 0;

shared float pieces[GROUP];

float combine(float a, float b) {
    return MODE == 0 ? a + b : a < b ? b : a;
}

void main() {
    uint runs = GROUP / lanes, part = WORKGROUP % parts;
    uint lane = across != 0 ? LOCAL / runs : LOCAL % lanes;
    uint run = WORKGROUP / parts * runs + (across != 0 ? LOCAL % runs : LOCAL / lanes);
    uint share = (span + parts - 1) / parts, end = run < count ? min(span, (part + 1) * share) : 0;
    float piece = MODE == 0 ? 0.0 : -3.4028234e38;
    for (uint index = part * share + lane; index < end; index += lanes) {
        piece = combine(piece, chain(run * span + index, 0.0));
    }
    for (uint distance = lanes / 2; distance > 0; distance /= 2) {
        pieces[LOCAL] = piece;
        barrier();
        if (lane < distance) {
            piece = combine(piece, pieces[LOCAL + distance * (across != 0 ? runs : 1)]);
        }
        barrier();
    }
    if (lane == 0 && run < count) {
        arena[result + part * count + run] = piece;
    }
}
