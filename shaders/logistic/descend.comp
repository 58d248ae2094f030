// One step of plain gradient descent, once PARTIALS is reduced. One workgroup strides the columns.
//
// A good TRIAL becomes the MODEL and moves on down the gradient. After a bad one, the MODEL stays.
//
// variant: GROUP=128
#version 450
#extension GL_GOOGLE_include_directive : require

#define CONTROL 0
#define VECTORS 1
#define PARTIALS 2
#include "layout.glsl"
#include "descend.glsl"

void main() {
    Settings given = settings;
    State before = state;
    vec4 totals = partials[QUADS];
    float squares = 0.0;
    for (uint column = INVOCATION; given.l2 > 0.0 && column < COLUMNS; column += GROUP) {
        vec4 weights = vectors[TRIAL + column];
        squares += is_bias(column) ? 0.0 : dot(weights, weights);
    }
    State after = after_pass(before, given, totals.y / totals.z + 0.5 * given.l2 * sum_group(squares));
    if (before.status != RUNNING) {
        return;
    }
    for (uint column = INVOCATION; after.status != DIVERGED && column < COLUMNS; column += GROUP) {
        vec4 weights = vectors[TRIAL + column];
        vec4 gradient = penalised(column, partials[column], totals.z, weights, given.l2);
        vectors[MODEL + column] = weights;
        vectors[TRIAL + column] = weights - given.learning_rate * gradient;
    }
    if (INVOCATION == 0) {
        state = after;
        losses[before.passes % LOSSES] = after.loss;
    }
}
