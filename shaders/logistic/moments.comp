// The weighted mean and variance of each feature in a chunk.
//
// Workgroups along x split the rows and write one slot of MOMENTS each; chunks after the first
// merge into it. Those along y split the features, LANES at a time, an invocation to a feature.
//
// variant: GROUP=128 WIDTH=1
#version 450
#extension GL_GOOGLE_include_directive : require

#define CONTROL 0
#define MOMENTS 1
#define CHUNK 2
#define CHUNK_ACCESS readonly
#include "layout.glsl"

void main() {
    const uint side_by_side = GROUP / LANES;
    uint feature = gl_WorkGroupID.y * LANES + INVOCATION % LANES;
    uint live = feature < STRIDE ? live_rows() : 0;
    vec4 own = vec4(0);
    uint first = gl_WorkGroupID.x * side_by_side + INVOCATION / LANES;
    for (uint row = first; row < live; row += workgroups * side_by_side) {
        own = merged(own, vec4(weight_of(row), chunk[row * STRIDE + feature], 0, 0));
    }
    for (uint distance = GROUP / 2; distance >= LANES; distance /= 2) {
        sum_scratch[INVOCATION] = own;
        barrier();
        if (INVOCATION < distance) {
            own = merged(own, sum_scratch[INVOCATION + distance]);
        }
        barrier();
    }
    if (INVOCATION < LANES && feature < STRIDE) {
        uint index = SHARES + gl_WorkGroupID.x * STRIDE + feature;
        moments[index] = first_row == 0 ? own : merged(moments[index], own);
    }
}
