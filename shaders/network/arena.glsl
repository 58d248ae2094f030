// The arena holds every tensor of a plan. Kernels get offsets into it, counted in floats.

#ifndef GROUP
#define GROUP 128
#endif
layout(local_size_x = GROUP) in;

layout(std430, binding = 0) buffer Arena { float arena[]; };

// A grid has more than one row only where one row would exceed the device's limit. Its rows then
// have a fixed length, because Godot's Direct3D 12 back end leaves the grid's size unset.
#define GRID_WIDTH 4096
#define WORKGROUP (gl_WorkGroupID.y * GRID_WIDTH + gl_WorkGroupID.x)
#define LOCAL gl_LocalInvocationIndex
#define GLOBAL (WORKGROUP * GROUP + LOCAL)
#ifdef QUADS
// The same memory, for reading 16 bytes at a time.
layout(std430, binding = 0) buffer Quads { vec4 quads[]; };

// These give zero, and touch nothing, for what lies outside a tensor.
float read_if(bool wanted, uint index) {
    float value = 0.0;
    if (wanted) {
        value = arena[index];
    }
    return value;
}

vec4 read_quad_if(bool wanted, uint index) {
    vec4 value = vec4(0);
    if (wanted) {
        value = quads[index / 4];
    }
    return value;
}

// `sum + b * a`, in 16 fused operations.
vec4 add_products(vec4 sum, vec4 a, mat4 b) {
    return fma(a.wwww, b[3], fma(a.zzzz, b[2], fma(a.yyyy, b[1], fma(a.xxxx, b[0], sum))));
}
#endif
