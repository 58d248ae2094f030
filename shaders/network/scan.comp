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
layout(constant_id = 8) const uint IN_QUADS = 0;  // Whether a task's columns are one aligned vec4.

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

// A task's rows of the matrix: all of them if they are held, or else the few that it is working on.
const uint FACTORS = (HELD != 0 ? SHARE : UNROLLED) * COLUMNS, TOTALS = ROWS * COLUMNS;
float factors[FACTORS], totals[TOTALS];

// Either way, neighbouring tasks read neighbouring memory.
uint column_of(uint task, uint i) {
    return IN_QUADS != 0 ? task % LANES * 4 + i : task % LANES + i * LANES;
}

// Loads `count` rows from row `k` of the task's slice on. They are all in flight together.
void fetch(uint task, uint k, const uint count) {
    [[unroll]] for (uint line = 0; line < count; ++line) {
        uint at = matrix + (task / LANES * SHARE + k + line) * WIDTH;
        vec4 quad = IN_QUADS != 0 ? quads[(at + column_of(task, 0)) / 4] : vec4(0);
        [[unroll]] for (uint i = 0; i < COLUMNS; ++i) {
            factors[line * COLUMNS + i] = IN_QUADS != 0 ? quad[i % 4] : arena[at + min(column_of(task, i), WIDTH - 1)];
        }
    }
}

// Adds the products of those rows to the totals.
void accumulate(uint task, uint k, const uint count) {
    [[unroll]] for (uint line = 0; line < count; ++line) {
        [[unroll]] for (uint i = 0; i < TOTALS; ++i) {
            float value = scratch(i / COLUMNS * DEPTH + task / LANES * SHARE + k + line);
            totals[i] = fma(value, factors[line * COLUMNS + i % COLUMNS], totals[i]);
        }
    }
}

void multiply(uint task) {
    [[unroll]] for (uint i = 0; i < TOTALS; ++i) {
        totals[i] = 0.0;
    }
    if (HELD != 0) {
        accumulate(task, 0, SHARE);
    } else {
        const uint REST = SHARE % UNROLLED;
        [[dont_unroll]] for (uint k = 0; k < SHARE - REST; k += UNROLLED) {
            fetch(task, k, UNROLLED);
            accumulate(task, k, UNROLLED);
        }
        fetch(task, SHARE - REST, REST);
        accumulate(task, SHARE - REST, REST);
    }
    [[unroll]] for (uint i = 0; i < TOTALS; ++i) {
        uint column = column_of(task, i % COLUMNS);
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
        fetch(min(LOCAL, TASKS - 1), 0, SHARE);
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
