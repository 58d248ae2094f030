// Merges the EARLIER moments and every slot into the CURRENT ones, an invocation to a feature.
//
// variant: GROUP=128
#version 450
#extension GL_GOOGLE_include_directive : require

#define MOMENTS 0
#include "layout.glsl"

void main() {
    uint feature = gl_GlobalInvocationID.x;
    if (feature < STRIDE) {
        vec4 all_rows = vec4(0);
        for (uint slot = 0; slot < SLOTS; ++slot) {
            all_rows = merged(all_rows, moments[SHARES + slot * STRIDE + feature]);
        }
        moments[CURRENT + feature] = merged(moments[EARLIER + feature], all_rows);
    }
}
