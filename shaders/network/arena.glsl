// The arena holds every tensor of a plan. Kernels get offsets into it, counted in floats.

#define GROUP 128
layout(local_size_x = GROUP) in;

layout(std430, binding = 0) buffer Arena { float arena[]; };

// A grid has more than one row only where one row would exceed the device's limit.
#define WORKGROUP (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x)
#define LOCAL gl_LocalInvocationIndex
#define GLOBAL (WORKGROUP * GROUP + LOCAL)
