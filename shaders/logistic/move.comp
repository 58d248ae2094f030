// Carries out the action that `decide` chose, an invocation to a column, and sets the next TRIAL.
//
// variant: GROUP=128
#version 450
#extension GL_GOOGLE_include_directive : require

#define CONTROL 0
#define VECTORS 1
#define PARTIALS 2
#include "layout.glsl"
#include "objective.glsl"

void main() {
    uint column = gl_GlobalInvocationID.x;
    if (column >= COLUMNS || state.action == REST) {
        return;
    }
    vec4 trial = vectors[TRIAL + column], accepted = vectors[ACCEPTED + column];
    if (state.action == BACKTRACK) {
        vectors[TRIAL + column] = accepted + state.factor * (trial - accepted);
        return;
    }
    vec4 gradient = vectors[GRADIENT + column];
    if (state.action == ACCEPT) {
        vec4 reached = trial_gradient(column);
        if (state.pairs > 0) {
            uint newest = (state.head + MEMORY - 1) % MEMORY * COLUMNS + column;
            vectors[STEPS + newest] = trial - accepted;
            vectors[CHANGES + newest] = reached - gradient;
        }
        vectors[ACCEPTED + column] = accepted = trial;
        vectors[GRADIENT + column] = gradient = reached;
        vectors[MODEL + column] = accepted * vectors[SCALE + column];
    }
    vec4 direction = state.factor * gradient;
    for (uint slot = 0; slot < state.pairs; ++slot) {
        direction += shares[slot].x * vectors[STEPS + slot * COLUMNS + column]
            + shares[slot].y * vectors[CHANGES + slot * COLUMNS + column];
    }
    vectors[TRIAL + column] = accepted + direction;
}
