// The arena holds every tensor of a plan. Kernels get offsets into it, counted in floats.

#ifdef SIZED
// The plan chooses the size of the workgroup, and gives it twice.
layout(local_size_x = 128, local_size_x_id = 0) in;
layout(constant_id = 1) const uint GROUP = 128;
#else
#ifndef GROUP
#define GROUP 128
#endif
layout(local_size_x = GROUP) in;
#endif

layout(std430, binding = 0) buffer Arena { float arena[]; };
// The same memory, 16 bytes at a time.
layout(std430, binding = 0) buffer Quads { vec4 quads[]; };

// The arena starts with a quad of zeros. Reading that, in place of what lies outside a tensor, is
// faster than a branch around the load.
#define OR_ZEROS(wanted, index) ((wanted) ? (index) : 0)

// A grid has more than one row only where one row would exceed the device's limit. Its rows then
// have a fixed length, because Godot's Direct3D 12 back end leaves the grid's size unset.
#define GRID_WIDTH 4096
#define WORKGROUP (gl_WorkGroupID.y * GRID_WIDTH + gl_WorkGroupID.x)
#define LOCAL gl_LocalInvocationIndex
#define GLOBAL (WORKGROUP * GROUP + LOCAL)

// Put this between some loads and their uses, so that they are all in flight together. Otherwise
// NVIDIA's compiler saves registers by waiting for each before it asks for the next.
#define AFTER_ALL_LOADS barrier()

// From `first`, four numbers that lie `apart`.
uvec4 four_from(uint first, uint apart) {
    return first + apart * uvec4(0, 1, 2, 3);
}

#define DIVIDE_UP(a, b) (((a) + (b) - 1) / (b))

// `sum + b * a`, in 16 fused operations.
vec4 add_products(vec4 sum, vec4 a, mat4 b) {
    return fma(a.wwww, b[3], fma(a.zzzz, b[2], fma(a.yyyy, b[1], fma(a.xxxx, b[0], sum))));
}
