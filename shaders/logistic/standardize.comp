// Gives each feature of a chunk mean 0 and variance 1, in place. A constant feature becomes 0.
//
// Invocations stride through the chunk's floats.
//
// variant: GROUP=128 WIDTH=1
#version 450
#extension GL_GOOGLE_include_directive : require

#define CONTROL 0
#define MOMENTS 1
#define CHUNK 2
#define CHUNK_ACCESS
#include "layout.glsl"

void main() {
    uint count = live_rows() * STRIDE;
    for (uint index = gl_GlobalInvocationID.x; index < count; index += workgroups * GROUP) {
        uint feature = index % STRIDE;
        chunk[index] = (chunk[index] - moments[CURRENT + feature].y) * scale_of(feature);
    }
}
