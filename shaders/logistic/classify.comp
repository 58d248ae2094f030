// Turns scores into probabilities and the likeliest class, an invocation to a row.
//
// With one output, the first class scores zero. A row whose score overflowed gets class -1.
//
// variant: GROUP=128
#version 450
#extension GL_GOOGLE_include_directive : require

#include "layout.glsl"
#include "prediction.glsl"

void main() {
    if (gl_GlobalInvocationID.x >= live_rows) {
        return;
    }
    uint at = gl_GlobalInvocationID.x * (CLASS_SLOTS + 1), best = 0;
    if (OUTPUTS == 1) {
        answers[at] = 0.0;
    }
    bool finite = true;
    for (uint k = 0; k < classes; ++k) {
        best = answers[at + k] > answers[at + best] ? k : best;
        finite = finite && is_finite(answers[at + k]);
    }
    float highest = answers[at + best], total = 0.0;
    for (uint k = 0; k < classes; ++k) {
        total += answers[at + k] = exp(answers[at + k] - highest);
    }
    for (uint k = 0; k < CLASS_SLOTS; ++k) {
        answers[at + k] = k < classes ? answers[at + k] / total : 0.0;
    }
    answers[at + CLASS_SLOTS] = finite ? float(best) : -1.0;
}
