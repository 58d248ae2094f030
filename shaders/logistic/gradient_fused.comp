// One pass over a chunk: the summed loss and gradient at TRIAL, for models that fit in registers.
//
// LANES neighbouring invocations share a row and hold SPAN elements of it each. They keep their
// part of the weights and of the gradient in registers while they stride through the chunk, TILE
// rows at a time, so each row is read once. A workgroup writes one slot of PARTIALS; chunks after
// the first add to it. With DESCEND, it first takes a step of descent: see descend_fused.glsl.
//
// variant quads: GROUP=128 WIDTH=4
// variant pairs: GROUP=128 WIDTH=2
// variant quads_descend: GROUP=128 WIDTH=4 DESCEND
// variant pairs_descend: GROUP=128 WIDTH=2 DESCEND
// variant quads_subgroups: GROUP=256 WIDTH=4 SUBGROUPS
// variant pairs_subgroups: GROUP=256 WIDTH=2 SUBGROUPS
// variant quads_subgroups_descend: GROUP=256 WIDTH=4 SUBGROUPS DESCEND
// variant pairs_subgroups_descend: GROUP=256 WIDTH=2 SUBGROUPS DESCEND
#version 450
#extension GL_GOOGLE_include_directive : require

#define CONTROL 0
#define VECTORS 1
#define PARTIALS 2
#define CHUNK 3
#define CHUNK_ACCESS readonly
#include "layout.glsl"
#include "loss.glsl"
#ifdef DESCEND
#include "descend_fused.glsl"
#define TRIAL_AT(column) next_trial[column]
#define OWN_SLOT ((1 - parity) * SLOTS + gl_WorkGroupID.x)
#else
#define TRIAL_AT(column) vectors[TRIAL + (column)]
#define OWN_SLOT gl_WorkGroupID.x
#endif

const uint ELEMENTS = STRIDE / WIDTH;
const uint SPAN = (ELEMENTS + LANES - 1) / LANES;
// The most that OUTPUTS * SPAN and TILE * SPAN may be. Compilers drop the unused entries.
const uint ROOM = 16;

Element weights[ROOM], weight_sums[ROOM], rows[ROOM];
float biases[ROOM], bias_sums[ROOM];
float labels[ROOM], sample_weights[ROOM];
float loss_sum = 0.0, weight_sum = 0.0;

float score_of(uint tile_row, uint k) {
    float score = 0.0;
    [[unroll]] for (uint i = 0; i < SPAN; ++i) {
        score += dot(rows[tile_row * SPAN + i], weights[k * SPAN + i]);
    }
#ifdef SUBGROUPS
    [[unroll]] for (uint distance = 1; distance < LANES; distance *= 2) {
        score += subgroupShuffleXor(score, distance);
    }
#endif
    return score + biases[k];
}

void accumulate(uint tile_row, float label, float weight, uint classes) {
    float errors[ROOM], loss;
    if (OUTPUTS == 1) {
        vec2 both = binary_loss(score_of(tile_row, 0), label);
        errors[0] = both.x;
        loss = both.y;
    } else {
        float highest = LOWEST, own = 0.0, others = 0.0;
        [[unroll]] for (uint k = 0; k < OUTPUTS; ++k) {
            float score = score_of(tile_row, k);
            errors[k] = k < classes ? score : LOWEST;
            highest = max(highest, errors[k]);
        }
        [[unroll]] for (uint k = 0; k < OUTPUTS; ++k) {
            bool is_own = float(k) == label;
            own = is_own ? errors[k] - highest : own;
            errors[k] = is_own ? 0.0 : exp(errors[k] - highest);
            others += errors[k];
        }
        float inverse = 1.0 / (others + exp(own));
        [[unroll]] for (uint k = 0; k < OUTPUTS; ++k) {
            errors[k] = (float(k) == label ? -others : errors[k]) * inverse;
        }
        loss = softmax_loss(own, others);
    }
    if (weight > 0.0) {
        loss_sum += weight * loss;
        weight_sum += weight;
        [[unroll]] for (uint k = 0; k < OUTPUTS; ++k) {
            float error = weight * errors[k];
            bias_sums[k] += error;
            [[unroll]] for (uint i = 0; i < SPAN; ++i) {
                weight_sums[k * SPAN + i] += error * rows[tile_row * SPAN + i];
            }
        }
    }
}

void store(uint column, vec4 sum) {
    uint index = OWN_SLOT * COLUMNS + column;
    partials[index] = first_row == 0 ? sum : partials[index] + sum;
}

// Each of these picks its entry by comparing, since an index that varies would move the array out
// of the registers.
void store_weight_sum(uint entry) {
    Element own = weight_sums[0];
    [[unroll]] for (uint other = 1; other < OUTPUTS * SPAN; ++other) {
        own = other == entry ? weight_sums[other] : own;
    }
#if WIDTH == 2
    vec4 sum = sum_by_lane(vec4(own, 0, 0), LANES);
#else
    vec4 sum = sum_by_lane(own, LANES);
#endif
    uint element = entry % SPAN * LANES + INVOCATION;
    if (INVOCATION < LANES && element < ELEMENTS) {
        store(entry / SPAN * PITCH + element, sum);
    }
}

void store_bias_sum(uint k) {
    float own = bias_sums[0];
    [[unroll]] for (uint other = 1; other < OUTPUTS; ++other) {
        own = other == k ? bias_sums[other] : own;
    }
    vec4 sum = sum_by_lane(vec4(own, loss_sum, weight_sum, 0), LANES);
    if (INVOCATION == 0) {
        store(k * PITCH + QUADS, sum);
    }
}

void store_sums() {
    if (OUTPUTS == 1 && SPAN <= 2) {
        [[unroll]] for (uint entry = 0; entry < SPAN; ++entry) {
            store_weight_sum(entry);
        }
        store_bias_sum(0);
        return;
    }
    // Unrolled, the barriers in these loops would take a software driver a minute to compile.
    [[dont_unroll]] for (uint entry = 0; entry < OUTPUTS * SPAN; ++entry) {
        store_weight_sum(entry);
    }
    [[dont_unroll]] for (uint k = 0; k < OUTPUTS; ++k) {
        store_bias_sum(k);
    }
}

uint row_of(uint first, uint tile_row) {
    return first + tile_row * (GROUP / LANES) + INVOCATION / LANES;
}

void load_tile(uint first) {
    [[unroll]] for (uint t = 0; t < TILE; ++t) {
        uint row = min(row_of(first, t), capacity - 1);
        [[unroll]] for (uint i = 0; i < SPAN; ++i) {
            // A lane past the row's end reads the last element again, against a zero weight.
            uint element = min(i * LANES + INVOCATION % LANES, ELEMENTS - 1);
            rows[t * SPAN + i] = chunk[row * ELEMENTS + element];
        }
        labels[t] = label_of(row);
        sample_weights[t] = weight_of(row);
    }
}

void load_weights() {
    [[unroll]] for (uint k = 0; k < OUTPUTS; ++k) {
        [[unroll]] for (uint i = 0; i < SPAN; ++i) {
            uint element = i * LANES + INVOCATION % LANES;
            vec4 quad = TRIAL_AT(k * PITCH + min(element, QUADS));
            weights[k * SPAN + i] = element < ELEMENTS ? Element(quad) : Element(0);
            weight_sums[k * SPAN + i] = Element(0);
        }
        biases[k] = TRIAL_AT(k * PITCH + QUADS).x;
        bias_sums[k] = 0.0;
    }
}

void main() {
    // The first rows are on their way while the weights are found.
    uint first = gl_WorkGroupID.x * (GROUP / LANES) * TILE;
    load_tile(first);
    uint classes = settings.classes, live = live_rows();
#ifdef DESCEND
    bool running = descend();
#else
    bool running = state.status == RUNNING;
#endif
    load_weights();
    while (running) {
        [[unroll]] for (uint t = 0; t < TILE; ++t) {
            accumulate(t, labels[t], row_of(first, t) < live ? sample_weights[t] : 0.0, classes);
        }
        first += workgroups * (GROUP / LANES) * TILE;
        if (first >= live) {
            break;
        }
        load_tile(first);
    }
    store_sums();
}
