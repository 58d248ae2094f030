// The descent step for the previous pass, taken at the start of this one.
//
// A small step costs little more than its dispatches, so this makes it one. Every workgroup sums
// the previous pass's slots and finds the same new weights for itself, an invocation to a column;
// the first also keeps the books. Workgroups cannot wait for one another, so the state, TRIAL and
// the slots each exist twice: a dispatch reads the copy that `parity` names and writes the other.
// Dispatches come in pairs, which leaves everything in its usual place.

#include "descend.glsl"

shared vec4 next_trial[GROUP];
shared vec4 totals;

// Fills `next_trial`, and returns whether it still needs measuring.
bool descend() {
    Settings given = settings;
    // glslang 12 makes invalid SPIR-V of ?: between structures in a buffer.
    State before;
    if (parity == 0) {
        before = state;
    } else {
        before = odd_state;
    }
    uint column = INVOCATION % COLUMN_LANES;
    vec4 weights = vectors[(parity == 0 ? TRIAL : ACCEPTED) + min(column, COLUMNS - 1)];
    vec4 summed = sum_slots(parity * SLOTS, column);
    if (INVOCATION == QUADS) {
        totals = summed;
    }
    barrier();
    bool owner = INVOCATION < COLUMNS;
    if (owner) {
        vec4 gradient = penalised(column, summed, totals.z, weights, given.l2);
        next_trial[column] = weights - given.learning_rate * gradient;
    }
    barrier();

    if (gl_WorkGroupID.x == 0) {
        float loss = totals.y / totals.z;
        if (given.l2 > 0.0) {
            loss += 0.5 * given.l2 * sum_group(owner && !is_bias(column) ? dot(weights, weights) : 0.0);
        }
        bool running = before.status == RUNNING;
        State after = running ? after_pass(before, given, loss) : before;
        if (owner && running && after.status != DIVERGED) {
            vectors[MODEL + column] = weights;
            vectors[(parity == 0 ? ACCEPTED : TRIAL) + column] = next_trial[column];
        }
        if (INVOCATION == 0) {
            losses[(after.passes - 1) % LOSSES] = after.loss;
            if (parity == 0) {
                odd_state = after;
            } else {
                state = after;
            }
        }
    }
    return before.status == RUNNING;
}
