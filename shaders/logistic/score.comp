// Writes each row's score for each output where its probabilities will be.
//
// LANES neighbouring invocations share one score.
//
// variant: GROUP=128
#version 450
#extension GL_GOOGLE_include_directive : require

#include "layout.glsl"
#include "prediction.glsl"

shared float pieces[GROUP];

void main() {
    uint index = gl_GlobalInvocationID.x / LANES, row = index / OUTPUTS, k = index % OUTPUTS;
    float piece = 0.0;
    for (uint quad = INVOCATION % LANES; row < live_rows && quad < QUADS; quad += LANES) {
        piece += dot(rows[row * QUADS + quad] - model[COLUMNS + quad], model[k * PITCH + quad]);
    }
    pieces[INVOCATION] = piece;
    barrier();
    if (row < live_rows && INVOCATION % LANES == 0) {
        float score = model[k * PITCH + QUADS].x;
        for (uint lane = 0; lane < LANES; ++lane) {
            score += pieces[INVOCATION + lane];
        }
        answers[row * (CLASS_SLOTS + 1) + CLASS_SLOTS - OUTPUTS + k] = score;
    }
}
