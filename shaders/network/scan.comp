// Runs a GRU (MODE 0) or an LSTM (1) along sequences, or their gradients back along them (2, 3).
// kpcore/graph/cells.py has the same arithmetic, and says what the tape and the results hold.
//
// A workgroup carries ROWS sequences from step `first` up to step `end`. A step multiplies a vector
// for each sequence by one matrix, (DEPTH, WIDTH), which is the recurrent weight or its transpose.
// That product is shared out in tasks of COLUMNS columns over one of SLICES parts of the depth.
// Before and after it, each invocation looks after EACH hidden units, whose state it keeps.
//
// variant:
// variant wide: GROUP=256
// variant spilled: SPILLED
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "arena.glsl"
#include "operators.glsl"

layout(push_constant) uniform Push {
    uint batch, steps, first, end;
    uint source;  // The gates, or on the way back the states' gradient.
    uint matrix, bias, keep, start, result, tape;
    uint paused;  // Where the state waits, if a sequence takes more than one dispatch.
    uint spill;
    uint padding0, padding1, padding2;
};

layout(constant_id = 0) const uint MODE = 0;
layout(constant_id = 1) const uint HIDDEN = 1;
layout(constant_id = 2) const uint RESETS = 0;  // Whether `keep` and `start` are given.
layout(constant_id = 3) const uint TAPED = 0;
layout(constant_id = 4) const uint ROWS = 1;
layout(constant_id = 5) const uint COLUMNS = 1;
layout(constant_id = 6) const uint SLICES = 1;
layout(constant_id = 7) const uint HELD = 0;  // Whether the matrix stays in registers.

const bool IS_GRU = MODE % 2 == 0, FORWARD = MODE < 2;
const uint GATES = 3 + MODE % 2;
const uint DEPTH = FORWARD ? HIDDEN : GATES * HIDDEN, WIDTH = FORWARD ? GATES * HIDDEN : HIDDEN;
const uint SHARE = DEPTH / SLICES, LANES = (WIDTH + COLUMNS - 1) / COLUMNS, TASKS = LANES * SLICES;
const uint EACH = (ROWS * HIDDEN + GROUP - 1) / GROUP;
const uint UNROLLED = 8;

// The vectors, (ROWS, DEPTH), and then the product's partial sums, (SLICES, ROWS, WIDTH).
const uint SUMS = ROWS * DEPTH, SCRATCH = SUMS + SLICES * ROWS * WIDTH;
#ifdef SPILLED
layout(std430, binding = 0) coherent buffer Spilled { float spilled[]; };
#define scratch(index) spilled[spill + WORKGROUP * SCRATCH + (index)]
#define WAIT memoryBarrierBuffer(); barrier()
#else
shared float shared_scratch[SCRATCH];
#define scratch(index) shared_scratch[index]
#define WAIT barrier()
#endif

#include "cells.glsl"

const uint HELD_FLOATS = HELD != 0 ? SHARE * COLUMNS : 1;
float held[HELD_FLOATS];

// A task's columns lie LANES apart, so that neighbouring tasks read neighbouring floats.
float weight(uint task, uint k, uint column) {
    return arena[matrix + (task / LANES * SHARE + k) * WIDTH + min(task % LANES + column * LANES, WIDTH - 1)];
}

const uint TOTALS = ROWS * COLUMNS;
float totals[TOTALS];

void add_products(uint task, uint k) {
    [[unroll]] for (uint column = 0; column < COLUMNS; ++column) {
        float factor = HELD != 0 ? held[k * COLUMNS + column] : weight(task, k, column);
        [[unroll]] for (uint row = 0; row < ROWS; ++row) {
            float value = scratch(row * DEPTH + task / LANES * SHARE + k);
            totals[row * COLUMNS + column] = fma(value, factor, totals[row * COLUMNS + column]);
        }
    }
}

void multiply(uint task) {
    [[unroll]] for (uint i = 0; i < TOTALS; ++i) {
        totals[i] = 0.0;
    }
    // A held matrix needs constant indices, so it has no loop at all.
    const uint LOOPED = HELD != 0 ? 0 : SHARE / UNROLLED * UNROLLED;
    for (uint k = 0; k < LOOPED; k += UNROLLED) {
        [[unroll]] for (uint i = 0; i < UNROLLED; ++i) {
            add_products(task, k + i);
        }
    }
    [[unroll]] for (uint k = LOOPED; k < SHARE; ++k) {
        add_products(task, k);
    }
    [[unroll]] for (uint i = 0; i < TOTALS; ++i) {
        uint column = task % LANES + i % COLUMNS * LANES;
        if (WIDTH % COLUMNS == 0 || column < WIDTH) {
            scratch(SUMS + (task / LANES * ROWS + i / COLUMNS) * WIDTH + column) = totals[i];
        }
    }
}

// Rows past the end of the batch repeat the last one, and so write what it writes.
Unit unit_at(uint i) {
    uint index = i * GROUP + LOCAL, row = index / HIDDEN;
    return Unit(row, min(WORKGROUP * ROWS + row, batch - 1), index % HIDDEN);
}

uint paused_at(Unit unit) {
    return paused + 2 * (unit.sequence * HIDDEN + unit.index);
}

uint time_of(uint step) {
    return FORWARD ? step : steps - 1 - step;
}

#define EACH_UNIT(i) \
    [[unroll]] for (uint i = 0; i < EACH; ++i) if (ROWS * HIDDEN % GROUP == 0 || i * GROUP + LOCAL < ROWS * HIDDEN)

void main() {
    if (WORKGROUP * ROWS >= batch) {
        return;
    }
    if (HELD != 0) {
        [[unroll]] for (uint k = 0; k < SHARE; ++k) {
            [[unroll]] for (uint column = 0; column < COLUMNS; ++column) {
                held[k * COLUMNS + column] = weight(min(LOCAL, TASKS - 1), k, column);
            }
        }
    }
    vec2 states[EACH];
    Given given[EACH], next[EACH];
    EACH_UNIT(i) {
        states[i] = vec2(0);
        if (first != 0) {
            states[i] = vec2(arena[paused_at(unit_at(i))], arena[paused_at(unit_at(i)) + 1]);
        }
        next[i] = load(unit_at(i), time_of(first));
    }
    for (uint step = first; step < end; ++step) {
        EACH_UNIT(i) {
            given[i] = next[i];
            before_product(unit_at(i), time_of(step), given[i], states[i]);
            // Loading a step ahead hides the wait for memory behind the product.
            next[i] = load(unit_at(i), time_of(min(step + 1, steps - 1)));
        }
        WAIT;
        for (uint round = 0; round < (TASKS + GROUP - 1) / GROUP; ++round) {
            if (TASKS % GROUP == 0 || round * GROUP + LOCAL < TASKS) {
                multiply(round * GROUP + LOCAL);
            }
        }
        WAIT;
        EACH_UNIT(i) {
            after_product(unit_at(i), time_of(step), given[i], states[i]);
        }
    }
    if (end < steps) {
        EACH_UNIT(i) {
            arena[paused_at(unit_at(i))] = states[i].x;
            arena[paused_at(unit_at(i)) + 1] = states[i].y;
        }
    }
}
