// Evaluates a chain for each pixel of resampled images, of HEIGHT by WIDTH. An invocation takes four.
//
// variant:
// variant short: SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define SIZED
#include "arena.glsl"

layout(push_constant) uniform Push {
    uint count, result, table, unused;
    uvec4 starts[2];
};

#include "chain.glsl"

layout(constant_id = OWN_ID) const uint HEIGHT = 1;
layout(constant_id = OWN_ID + 1) const uint WIDTH = 1;
#define RESAMPLING_ID OWN_ID + 2
#include "resampling.glsl"

void main() {
    uvec4 asked = four_from(4 * WORKGROUP * GROUP + LOCAL, GROUP), sources;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        uint index = min(asked[i], count - 1);
        sources[i] = source_of(uvec3(index / WIDTH % HEIGHT, index % WIDTH, index / WIDTH / HEIGHT), table);
    }
    store(result, asked, lessThan(asked, uvec4(count)), evaluate(fetch(sources, 4), vec4(0), 4), 4);
}
