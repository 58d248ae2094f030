// Restates the MODEL, which is centred on the EARLIER means, for the newly standardised features.
// The result is the first TRIAL and the ANCHOR. It also fills SCALE.
//
// A workgroup takes one output, an invocation to a column.
//
// variant: GROUP=128
#version 450
#extension GL_GOOGLE_include_directive : require

#define VECTORS 0
#define MOMENTS 1
#include "layout.glsl"

void put(uint column, vec4 weights, vec4 scale) {
    vectors[TRIAL + column] = vectors[ANCHOR + column] = weights;
    vectors[MODEL + column] = weights * scale;
    vectors[SCALE + column] = scale;
}

void main() {
    uint first = gl_WorkGroupID.x * PITCH;
    float shift = 0.0;
    for (uint quad = INVOCATION; quad < QUADS; quad += GROUP) {
        vec4 weights = vectors[MODEL + first + quad], restated = vec4(0), scale = vec4(0);
        for (uint i = 0; i < min(STRIDE, 4); ++i) {
            uint feature = 4 * quad + i;
            shift += weights[i] * (moments[CURRENT + feature].y - moments[EARLIER + feature].y);
            scale[i] = scale_of(feature);
            restated[i] = scale[i] > 0.0 ? weights[i] / scale[i] : 0.0;
        }
        put(first + quad, restated, scale);
    }
    shift = sum_group(shift);
    if (INVOCATION == 0) {
        put(first + QUADS, vec4(vectors[MODEL + first + QUADS].x + shift, 0, 0, 0), vec4(1));
    }
}
