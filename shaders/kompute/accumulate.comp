// KomputeSummator: total += value, each a buffer of one float, in a single invocation.
#version 450

layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer Total { float total; };
layout(std430, binding = 1) readonly buffer Value { float value; };

void main() {
    total += value;
}
