// One L-BFGS decision: accept TRIAL or back off, stop or go on, and which way to go next.
//
// The workgroup copies the dot products to shared memory, and its first invocation decides. It
// leaves an action for `move`, with the direction as shares of the remembered vectors.
//
// variant: GROUP=128
#version 450
#extension GL_GOOGLE_include_directive : require

#define CONTROL 0
#include "layout.glsl"

// Each is one longer than its twin in Control. glslang 12 gives arrays of equal length one type,
// with a stride that is invalid in shared memory.
shared vec4 dots[MOST_MEMORY + 2];
shared vec2 table[MOST_MEMORY * MOST_MEMORY + 1];
shared vec2 found[MOST_MEMORY + 1];

State next;

uint slot_at(uint age_rank) {
    return (next.head + MEMORY - next.pairs + age_rank) % MEMORY;
}

void forget(float gradient_norm) {
    next.pairs = next.head = 0;
    next.factor = -1.0 / max(gradient_norm, 1.0 + settings.l2 + settings.pull);
}

// Remembers the step just taken, then runs the two-loop recursion on the dot products.
void find_direction() {
    uint newest = next.head;
    for (uint i = 0; i < MEMORY; ++i) {
        gram[i * MEMORY + newest] = table[i * MEMORY + newest] = dots[i].zw;
        gram[newest * MEMORY + i].y = table[newest * MEMORY + i].y = dots[i].w;
    }
    next.head = (newest + 1) % MEMORY;
    next.pairs = min(next.pairs + 1, MEMORY);
    float gamma = dots[newest].z / dots[newest].w;
    for (uint rank = next.pairs; rank-- > 0;) {
        uint i = slot_at(rank);
        float along = dots[i].x;
        for (uint later = rank + 1; later < next.pairs; ++later) {
            along -= found[slot_at(later)].y * table[i * MEMORY + slot_at(later)].x;
        }
        found[i].y = along / table[i * MEMORY + i].x;
    }
    for (uint rank = 0; rank < next.pairs; ++rank) {
        uint i = slot_at(rank);
        float along = gamma * dots[i].y;
        for (uint other = 0; other < next.pairs; ++other) {
            uint j = slot_at(other);
            along -= gamma * found[j].y * table[i * MEMORY + j].y;
            along += other < rank ? found[j].x * table[j * MEMORY + i].x : 0.0;
        }
        found[i].x = found[i].y - along / table[i * MEMORY + i].x;
        shares[i] = vec2(-found[i].x, gamma * found[i].y);
    }
    next.factor = -gamma;
}

void decide() {
    float loss = dots[MEMORY].x, norm = sqrt(dots[MEMORY].y), slope = dots[MEMORY].z;
    float gain = next.loss - loss;
    vec4 step = dots[next.head];
    bool first = next.passes == 0, finite = is_finite(loss + norm);
    // Near the optimum the gain is lost in rounding, but the slope at the far end still tells.
    bool better = gain >= -1e-4 * slope || (gain >= -1e-6 * next.loss && step.x <= -0.8 * slope);
    if (first && !finite) {
        next.status = DIVERGED;
    } else if (first || (finite && slope < 0.0 && better)) {
        next.action = ACCEPT;
        next.stalls = first || gain > 1e-7 * loss ? 0 : next.stalls + 1;
        next.loss = loss;
        if (!first && step.z > 1e-30 && step.w > 1e-30) {
            find_direction();
        } else {
            forget(norm);
        }
        next.status = norm <= 1e-5 * loss + 1e-9 || next.stalls >= 5 ? CONVERGED : RUNNING;
    } else if (is_finite(slope) && slope < 0.0) {
        next.action = BACKTRACK;
        next.factor = finite ? clamp(0.5 * slope / (gain + slope), 0.1, 0.5) : 0.1;
    } else {
        // Rounding has spoilt the direction. If it was the plain gradient, nothing is left to gain.
        next.action = RESTART;
        next.status = next.pairs == 0 ? CONVERGED : RUNNING;
        forget(0.0);
    }
    if (next.status == RUNNING && next.passes >= settings.iterations) {
        next.status = EXHAUSTED;
    }
    next.ceiling = first ? loss * 1.01 : next.ceiling;
    losses[next.passes++ % LOSSES] = next.loss;
}

void main() {
    for (uint i = INVOCATION; i < MEMORY * MEMORY; i += GROUP) {
        table[i] = gram[i];
    }
    if (INVOCATION <= MEMORY) {
        dots[INVOCATION] = products[INVOCATION];
    }
    barrier();
    if (INVOCATION == 0) {
        next = state;
        next.action = REST;
        if (next.status == RUNNING) {
            decide();
        }
        state = next;
    }
}
