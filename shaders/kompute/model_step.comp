// KomputeModelML: one step of (w1, w2, b) against the gradient, whose partial sums are in `sums`.
// There are few of them, so a single invocation adds them up.
#version 450

layout(local_size_x = 1) in;
layout(push_constant) uniform Push { float rate_per_row; };

layout(std430, binding = 0) buffer Parameters { vec3 parameters; };
layout(std430, binding = 1) readonly buffer Sums { vec3 sums[]; };

void main() {
    vec3 gradient = vec3(0);
    for (int i = 0; i < sums.length(); i++) gradient += sums[i];
    parameters -= rate_per_row * gradient;
}
