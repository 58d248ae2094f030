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

#define SIZED
#include "arena.glsl"

layout(push_constant) uniform Push {
    uint count, result, run, pitch, partials, unused;
    uvec2 padding;
    uvec4 starts[2];
};

#include "chain.glsl"

layout(constant_id = OWN_ID) const uint PARTS = 0;
layout(constant_id = OWN_ID + 1) const uint EACH = 1;
layout(constant_id = OWN_ID + 2) const uint HAS_GAPS = 0;

void main() {
    uvec4 asked = IN_QUADS ? four_from(4 * GLOBAL, 1) : four_from(WORKGROUP * GROUP * EACH + LOCAL, GROUP);
    uvec4 indices = IN_QUADS ? four_from(min(asked.x, count - 4), 1) : min(asked, count - 1);
    Operands given = fetch(indices, EACH);
    vec4 parts[PARTS + 1], sums = vec4(0);
    [[unroll]] for (uint part = 0; part < PARTS; ++part) {
        parts[part] = vec4(0);
        uvec4 at = partials + part * count + indices;
        if (IN_QUADS) {
            parts[part] = quads[at.x / 4];
        } else {
            [[unroll]] for (uint i = 0; i < EACH; ++i) {
                parts[part][i] = arena[at[i]];
            }
        }
    }
    if (PARTS > 2) {
        AFTER_ALL_LOADS;
    }
    [[unroll]] for (uint part = 0; part < PARTS; ++part) {
        sums += parts[part];
    }
    uvec4 places = HAS_GAPS != 0 ? indices / run * pitch + indices % run : indices;
    store(result, places, lessThan(asked, uvec4(count)), evaluate(given, sums, EACH), EACH);
}
