// Evaluates a chain for each element. After a split product, the chain starts from the sum of
// PARTS partial results.
//
// The output is `count` floats in runs of `run`, which lie `pitch` apart, so that it can be one
// piece of a concatenation. One invocation takes one element.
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

void main() {
    uint index = GLOBAL;
    if (index >= count) {
        return;
    }
    float sum = 0.0;
    [[unroll]] for (uint part = 0; part < PARTS; ++part) {
        sum += arena[PARTIALS + part * count + index];
    }
    arena[result + (run == pitch ? index : index / run * pitch + index % run)] = chain(index, sum);
}
