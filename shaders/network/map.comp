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
    const uvec4 FOUR_IN_A_ROW = uvec4(0, 1, 2, 3);
    uvec4 asked = IN_QUADS ? 4 * GLOBAL + FOUR_IN_A_ROW : WORKGROUP * GROUP * EACH + LOCAL + GROUP * FOUR_IN_A_ROW;
    uvec4 indices = IN_QUADS ? min(asked.x, count - 4) + FOUR_IN_A_ROW : min(asked, count - 1);
    Operands given = fetch(0, indices, EACH);
    vec4 parts[PARTS + 1], sums = vec4(0);
    [[unroll]] for (uint part = 0; part < PARTS; ++part) {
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
