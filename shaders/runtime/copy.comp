// Copies `count` quads between the host's memory and the arena. An invocation takes one.
//
// A copy command would do too, but turning from transfers to dispatches and back takes an NVIDIA GPU
// up to 10 microseconds, which is a quarter of a small prediction.
#version 450

layout(local_size_x = 128) in;

layout(std430, binding = 0) readonly buffer Source { uvec4 source[]; };
layout(std430, binding = 1) buffer Target { uvec4 target[]; };

layout(push_constant) uniform Push { uint count, from, to, grid_width; };

void main() {
    uint index = (gl_WorkGroupID.y * grid_width + gl_WorkGroupID.x) * 128 + gl_LocalInvocationIndex;
    if (index < count) {
        target[to + index] = source[from + index];
    }
}
