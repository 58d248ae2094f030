// The gradient of the default solver's objective at TRIAL, once PARTIALS is reduced.

vec4 trial_gradient(uint column) {
    vec4 weights = vectors[TRIAL + column];
    return penalised(column, partials[column], partials[QUADS].z, weights, settings.l2)
        + settings.pull * (weights - vectors[ANCHOR + column]);
}
