// Evaluates a chain for each element. After a split product, the chain starts from the sum of
// `parts` partial results.
//
// The output is `count` floats in runs of `run`, which lie `pitch` apart, so that it can be one
// piece of a concatenation. One invocation takes one element.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "arena.glsl"

layout(push_constant) uniform Push {
    uint count, result, run, pitch, partials, parts;
    uint words[26];
};

#include "chain.glsl"

void main() {
    uint index = GLOBAL;
    if (index >= count) {
        return;
    }
    float sum = 0.0;
    for (uint part = 0; part < parts; ++part) {
        sum += arena[partials + part * count + index];
    }
    arena[result + (run == pitch ? index : index / run * pitch + index % run)] = chain(index, sum);
}
