// Does what decide.comp chose: a step of SGD or Adam, a return to the last good weights, or a copy
// of the best ones.
//
// Every vector is `count` floats in the arena. The gradient is the sum of PARTS vectors in a row.
// One invocation takes one parameter.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define CONTROL_ACCESS readonly
#include "../common/math.glsl"
#include "arena.glsl"
#include "control.glsl"

layout(push_constant) uniform Push {
    uint count, adaptive, gradient, weights, first, second, best, backup;
};

layout(constant_id = 0) const uint PARTS = 1;

void main() {
    uint index = GLOBAL;
    if (index >= count) {
        return;
    }
    float weight = arena[weights + index], slope = arena[gradient + index], mean = arena[first + index];
    float square = arena[(adaptive != 0 ? second : first) + index];
    [[unroll]] for (uint part = 1; part < PARTS; ++part) {
        slope += arena[gradient + part * count + index];
    }
    if (action == ROLL_BACK) {
        arena[weights + index] = arena[backup + index];
    } else if (action == KEEP_BEST) {
        arena[best + index] = weight;
    } else if (action == STEP) {
        slope = gradient_scale * slope + (penalty + prior * loss) * weight;
        float direction;
        if (adaptive != 0) {
            mean += first_gain * (slope - mean);
            square += second_gain * (slope * slope - square);
            arena[second + index] = square;
            direction = mean / first_mass / (sqrt(square / second_mass) + epsilon);
        } else {
            mean = momentum * mean + slope;
            direction = mean;
        }
        arena[first + index] = mean;
        if (is_finite(weight)) {
            arena[backup + index] = weight;
        }
        arena[weights + index] = weight - step_rate * (direction + shrinkage * weight);
    }
}
