// OpMult: product[i] = left[i] * right[i], over three flat arrays of NUMBER.
// An invocation strides by the size of the dispatch, so any length fits the group limit.
// variant float: NUMBER=float
// variant int: NUMBER=int
#version 450

layout(local_size_x = 128) in;
layout(push_constant) uniform Push { uint count; };

layout(std430, binding = 0) readonly buffer Left { NUMBER left[]; };
layout(std430, binding = 1) readonly buffer Right { NUMBER right[]; };
layout(std430, binding = 2) writeonly buffer Product { NUMBER product[]; };

void main() {
    uint stride = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    for (uint i = gl_GlobalInvocationID.x; i < count; i += stride) {
        product[i] = left[i] * right[i];
    }
}
