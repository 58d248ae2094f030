// One step of plain gradient descent, by one workgroup, an invocation to a column.
//
// If the loss at TRIAL is finite, TRIAL becomes the MODEL and moves on down the gradient. If not,
// the run stops and the MODEL stays. SLOTS may exceed 1 only if COLUMNS <= COLUMN_LANES.

shared vec4 column_sums[GROUP];

vec4 summed(uint column) {
    return SLOTS > 1 ? column_sums[column] : partials[column];
}

void descend() {
    // These loads come first so that they overlap with those of the sums.
    Settings given = settings;
    State before = state;
    vec4 weights = vectors[TRIAL + min(INVOCATION, COLUMNS - 1)];
    if (SLOTS > 1) {
        column_sums[INVOCATION] = sum_slots(INVOCATION % COLUMN_LANES);
    }
    barrier();
    vec4 totals = summed(QUADS);
    float loss = totals.y / totals.z;
    if (given.l2 > 0.0) {
        float squares = 0.0;
        for (uint column = INVOCATION; column < COLUMNS; column += GROUP) {
            vec4 quad = vectors[TRIAL + column];
            squares += is_bias(column) ? 0.0 : dot(quad, quad);
        }
        loss += 0.5 * given.l2 * sum_group(squares);
    }

    bool running = before.status == RUNNING, last = before.passes >= given.iterations;
    // The gradient is bounded, so too high a rate seldom overflows: it leaves the loss worse than
    // it was at the start, and worse than guessing.
    float ceiling = before.passes == 0 ? 1.01 * max(loss, log(float(given.classes))) : before.ceiling;
    bool diverged = !is_finite(loss) || (last && loss > ceiling);
    for (uint column = INVOCATION; running && !diverged && column < COLUMNS; column += GROUP) {
        weights = column < GROUP ? weights : vectors[TRIAL + column];
        vec4 gradient = penalised(column, summed(column), totals.z, weights, given.l2);
        vectors[MODEL + column] = weights;
        vectors[TRIAL + column] = weights - given.learning_rate * gradient;
    }
    if (INVOCATION == 0) {
        state.arrivals = 0;
        if (running) {
            state.status = diverged ? DIVERGED : last ? EXHAUSTED : RUNNING;
            state.passes = before.passes + 1;
            state.loss = losses[before.passes % LOSSES] = loss;
            state.ceiling = ceiling;
        }
    }
}
