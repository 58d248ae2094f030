// Every dot product that one L-BFGS decision needs, so that the decision touches no vector.
//
// With g the gradient at TRIAL and (s, y) the step from ACCEPTED and its change of gradient,
// workgroup i writes (s_i . g, y_i . g, s_i . y, y_i . y), where the head slot stands for (s, y).
// Workgroup MEMORY writes (the objective, g . g, the slope along s at ACCEPTED, 0).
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
    uint slot = gl_WorkGroupID.x;
    vec4 sums = vec4(0);
    for (uint column = INVOCATION; column < COLUMNS; column += GROUP) {
        vec4 weights = vectors[TRIAL + column], earlier = vectors[GRADIENT + column];
        vec4 g = trial_gradient(column), s = weights - vectors[ACCEPTED + column], y = g - earlier;
        if (slot == MEMORY) {
            vec4 drift = weights - vectors[ANCHOR + column];
            float penalty = is_bias(column) ? 0.0 : settings.l2 * dot(weights, weights);
            sums.xyz += vec3(0.5 * (penalty + settings.pull * dot(drift, drift)), dot(g, g), dot(earlier, s));
        } else {
            bool stored = slot != state.head;
            vec4 s_i = stored ? vectors[STEPS + slot * COLUMNS + column] : s;
            vec4 y_i = stored ? vectors[CHANGES + slot * COLUMNS + column] : y;
            sums += vec4(dot(s_i, g), dot(y_i, g), dot(s_i, y), dot(y_i, y));
        }
    }
    sums = sum_by_lane(sums, 1);
    if (INVOCATION == 0) {
        sums.x += slot == MEMORY ? partials[QUADS].y / partials[QUADS].z : 0.0;
        products[slot] = sums;
    }
}
