// One pass over a chunk: the summed loss and gradient at TRIAL, for a model of any shape.
//
// A workgroup takes TILE rows at a time. It puts their scores in shared memory, LANES invocations
// to a score, and turns the scores into errors, one invocation to a row. Then, one invocation to a
// column and with the rows still in cache, it adds their gradient to its slot of PARTIALS.
//
// variant: GROUP=128 WIDTH=4
#version 450
#extension GL_GOOGLE_include_directive : require

#define CONTROL 0
#define VECTORS 1
#define PARTIALS 2
#define CHUNK 3
#define CHUNK_ACCESS readonly
#include "layout.glsl"
#include "loss.glsl"

// TILE * OUTPUTS are used, at most 2,048. The length avoids that of `losses`: see decide.comp.
shared float errors[2049];
shared float pieces[GROUP];

void find_scores(uint first, uint count) {
    for (uint base = 0; base < count * OUTPUTS; base += GROUP / LANES) {
        uint index = base + INVOCATION / LANES, row = first + index / OUTPUTS;
        uint weights = TRIAL + index % OUTPUTS * PITCH;
        bool wanted = index < count * OUTPUTS;
        float piece = 0.0;
        for (uint quad = INVOCATION % LANES; wanted && quad < QUADS; quad += LANES) {
            piece += dot(chunk[row * QUADS + quad], vectors[weights + quad]);
        }
        pieces[INVOCATION] = piece;
        barrier();
        if (wanted && INVOCATION % LANES == 0) {
            float score = vectors[weights + QUADS].x;
            for (uint lane = 0; lane < LANES; ++lane) {
                score += pieces[INVOCATION + lane];
            }
            errors[index] = score;
        }
        barrier();
    }
}

// Replaces one row's scores with its weighted errors, and returns its loss.
float find_errors(uint at, float label, float weight) {
    if (OUTPUTS == 1) {
        vec2 both = binary_loss(errors[at], label);
        errors[at] = weight * both.x;
        return both.y;
    }
    uint classes = settings.classes, truth = min(uint(label), OUTPUTS - 1);
    float highest = LOWEST, others = 0.0;
    for (uint k = 0; k < classes; ++k) {
        highest = max(highest, errors[at + k]);
    }
    float own = errors[at + truth] - highest;
    for (uint k = 0; k < OUTPUTS; ++k) {
        errors[at + k] = k == truth || k >= classes ? 0.0 : exp(errors[at + k] - highest);
        others += errors[at + k];
    }
    errors[at + truth] = -others;
    float factor = weight / (others + exp(own));
    for (uint k = 0; k < classes; ++k) {
        errors[at + k] *= factor;
    }
    return softmax_loss(own, others);
}

void main() {
    uint slot = gl_WorkGroupID.x * COLUMNS;
    uint live = state.status == RUNNING ? live_rows() : 0;
    for (uint column = INVOCATION; first_row == 0 && column < COLUMNS; column += GROUP) {
        partials[slot + column] = vec4(0);
    }
    vec2 totals = vec2(0);
    for (uint first = gl_WorkGroupID.x * TILE; first < live; first += workgroups * TILE) {
        uint count = min(TILE, live - first);
        find_scores(first, count);
        if (INVOCATION < count) {
            uint row = first + INVOCATION;
            float weight = weight_of(row);
            totals += weight * vec2(find_errors(INVOCATION * OUTPUTS, label_of(row), weight), 1);
        }
        barrier();
        for (uint column = INVOCATION; column < COLUMNS; column += GROUP) {
            uint k = column / PITCH, quad = column % PITCH;
            vec4 sum = vec4(0);
            for (uint t = 0; t < count; ++t) {
                vec4 features = quad < QUADS ? chunk[(first + t) * QUADS + quad] : vec4(1, 0, 0, 0);
                sum += errors[t * OUTPUTS + k] * features;
            }
            partials[slot + column] += sum;
        }
        barrier();
    }
    vec2 sums = vec2(sum_group(totals.x), sum_group(totals.y));
    if (INVOCATION == QUADS % GROUP) {
        partials[slot + QUADS].yz += sums;
    }
}
