// Sums the slots of PARTIALS into the first one.
//
// A workgroup owns COLUMN_LANES columns, and its other invocations split the slots.
//
// variant: GROUP=128
#version 450
#extension GL_GOOGLE_include_directive : require

#define PARTIALS 0
#include "layout.glsl"

void main() {
    uint column = gl_WorkGroupID.x * COLUMN_LANES + INVOCATION % COLUMN_LANES;
    vec4 sum = sum_slots(0, column);
    if (INVOCATION < COLUMN_LANES && column < COLUMNS) {
        partials[column] = sum;
    }
}
