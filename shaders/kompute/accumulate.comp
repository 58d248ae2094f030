// KomputeSummator: adds each of `values` to the same element of `totals`, an invocation for each.
#version 450

layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer Totals { float totals[]; };
layout(std430, binding = 1) readonly buffer Values { float values[]; };

void main() {
    totals[gl_GlobalInvocationID.x] += values[gl_GlobalInvocationID.x];
}
