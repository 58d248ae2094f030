// KomputeModelML: partial sums of the log loss's gradient by (w1, w2, b).
// A row is (xi, xj, y). Invocations stride over the rows, and each workgroup writes one sum.
#version 450

const uint LANES = 128;
layout(local_size_x = LANES) in;
layout(push_constant) uniform Push { uint count; };

layout(std430, binding = 0) readonly buffer Rows { float rows[][3]; };
layout(std430, binding = 1) readonly buffer Parameters { vec3 parameters; };
layout(std430, binding = 2) writeonly buffer Sums { vec3 sums[]; };

shared vec3 lanes[LANES];

void main() {
    uint lane = gl_LocalInvocationID.x;
    vec3 sum = vec3(0);
    for (uint i = gl_GlobalInvocationID.x; i < count; i += gl_NumWorkGroups.x * LANES) {
        vec3 x = vec3(rows[i][0], rows[i][1], 1);
        // The clamp keeps exp finite, since not every device divides by infinity correctly.
        float chance = 1 / (1 + exp(-clamp(dot(parameters, x), -80, 80)));
        sum += (chance - rows[i][2]) * x;
    }
    lanes[lane] = sum;
    for (uint gap = LANES / 2; gap > 0; gap /= 2) {
        barrier();
        if (lane < gap) lanes[lane] += lanes[lane + gap];
    }
    if (lane == 0) sums[gl_WorkGroupID.x] = lanes[0];
}
