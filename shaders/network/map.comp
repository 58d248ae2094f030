// Evaluates a chain for each element. After a split product, the chain starts from the sum of
// PARTS partial results.
//
// The output is `count` floats in runs of `run`, which lie `pitch` apart, so that it can be one
// piece of a concatenation. One invocation takes EACH elements, since a GPU starts workgroups
// more slowly than it can move a float for each of their invocations.
//
// variant:
// variant short: SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "arena.glsl"

layout(push_constant) uniform Push {
    uint count, result, run, pitch;
    uvec4 words[7];
};
#define PARTIALS words[0].x
#define FIRST_WORD 1

#include "chain.glsl"

layout(constant_id = 42) const uint PARTS = 0;
layout(constant_id = 43) const uint EACH = 1;

void main() {
    uint first = WORKGROUP * GROUP * EACH + LOCAL;
    if (first >= count) {
        return;
    }
    // A store would hold up the loads after it, so all the chains run before any is stored.
    float results[EACH];
    [[unroll]] for (uint i = 0; i < EACH; ++i) {
        uint index = min(first + i * GROUP, count - 1);
        float sum = 0.0;
        [[unroll]] for (uint part = 0; part < PARTS; ++part) {
            sum += arena[PARTIALS + part * count + index];
        }
        results[i] = chain(index, sum);
    }
    [[unroll]] for (uint i = 0; i < EACH; ++i) {
        uint index = first + i * GROUP;
        if (index < count) {
            arena[result + (run == pitch ? index : index / run * pitch + index % run)] = results[i];
        }
    }
}
