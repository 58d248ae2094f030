// Takes the sum (MODE 0) or the maximum (MODE 1) of each run of `span` values of a chain.
//
// Each run is cut into `parts` of `share`, and the output is (parts, count). LANES invocations share
// one part of one run. They are neighbours, unless ACROSS says that memory runs along the outputs.
// In a turn, each asks for TOGETHER times four values.
//
// variant:
// variant short: SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define SIZED
#include "arena.glsl"

layout(push_constant) uniform Push {
    uint count, result, span, parts, share, unused;
    uvec2 padding;
    uvec4 starts[2];
};

#include "chain.glsl"
#include "team.glsl"

layout(constant_id = OWN_ID) const uint MODE = 0;
layout(constant_id = OWN_ID + 1) const uint LANES = 1;
layout(constant_id = OWN_ID + 2) const uint ACROSS = 0;
layout(constant_id = OWN_ID + 3) const uint TOGETHER = 1;
// The span again, if one invocation takes it all in one turn, as in pooling. Otherwise it is 0.
layout(constant_id = OWN_ID + 4) const uint WHOLE = 0;

void main() {
    uint runs = GROUP / LANES, part = WHOLE != 0 ? 0 : WORKGROUP % parts;
    uint lane = ACROSS != 0 ? LOCAL / runs : LOCAL % LANES;
    uint run = (WHOLE != 0 ? WORKGROUP : WORKGROUP / parts) * runs + (ACROSS != 0 ? LOCAL % runs : LOCAL / LANES);
    uint base = min(run, count - 1) * (WHOLE != 0 ? WHOLE : span);
    uint begin = part * share, end = WHOLE != 0 ? WHOLE : min(span, begin + share), first = begin;
    // The values of a short run lie at distances from its first that the driver can work out.
    uint firsts[6] = STARTS;
    [[unroll]] for (uint n = 0; n < (WHOLE != 0 ? CHAIN_OPERANDS : 0); ++n) {
        firsts[n] += CHAIN_distance_to(n, base);
    }
    float piece = 0.0;
    do {
        Operands given[TOGETHER];
        uvec4 asked[TOGETHER];
        [[unroll]] for (uint turn = 0; turn < TOGETHER; ++turn) {
            asked[turn] = first + 4 * turn * LANES + (IN_QUADS ? uvec4(4 * lane) : four_from(lane, LANES));
            uvec4 indices = min(asked[turn], end - (IN_QUADS ? 4 : 1));
            given[turn] = fetch_from(firsts, WHOLE != 0 ? indices : base + indices, 4);
        }
        if (TOGETHER > 1) {
            AFTER_ALL_LOADS;
        }
        [[unroll]] for (uint turn = 0; turn < TOGETHER; ++turn) {
            vec4 values = evaluate(given[turn], vec4(0), 4);
            if (MODE == 0) {
                values = mix(vec4(0), values, lessThan(asked[turn], uvec4(end)));
            }
            float found = combine(MODE != 0, combine(MODE != 0, values.x, values.y), combine(MODE != 0, values.z, values.w));
            // A maximum starts from a value of the run, since a driver may assume that there is no infinity.
            piece = all(bvec2(turn == 0, first == begin)) ? found : combine(MODE != 0, piece, found);
        }
        first += 4 * TOGETHER * LANES;
    } while (first < end);
    piece = across_team(MODE != 0, piece, LANES, ACROSS != 0 ? runs : 1);
    if (all(bvec2(lane == 0, run < count))) {
        arena[result + part * count + run] = piece;
    }
}
