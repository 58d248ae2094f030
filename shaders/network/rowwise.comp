// A softmax, a normalisation, or any other chain that reduces along its rows, in one dispatch.
// rowwise.glsl says how the rows are shared out. The result is dense.
//
// variant:
// variant short: SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "arena.glsl"

layout(push_constant) uniform Push {
    uint rows, result;
    uvec2 padding;
    uvec4 words[7];
};

#include "rowwise.glsl"

void main() {
    load_operands();
    EACH_ELEMENT(i) {
        HELD(0, i) = 0.0;
    }
    take_steps();
    EACH_ELEMENT(i) {
        if (all(bvec2(OWN_ROW < rows, OWNS(i)))) {
            arena[result + ROW * WIDTH + COLUMN(i)] = HELD(RESULT, i);
        }
    }
}
