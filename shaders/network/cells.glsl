// What scan.comp does for one hidden unit at one step, on either side of that step's product.
//
// A unit's state is (h, c), or on the way back the gradients of those. A GRU has no c. Its gates
// are (r, z, n), and an LSTM's are (i, f, g, o).

struct Unit {
    uint row;       // In the workgroup.
    uint sequence;  // In the batch.
    uint index;
};

// All that a step reads from the arena.
struct Given {
    vec4 gates;   // On the way back, the tape's first four planes.
    vec3 bias;
    float before; // The tape's last plane.
    float slope;
    float keep, start;
};

const uint TAPE_PLANES = 5;

// In a tensor of shape (batch, steps, planes, HIDDEN).
uint place(Unit unit, uint time, uint planes, uint plane) {
    return ((unit.sequence * steps + time) * planes + plane) * HIDDEN + unit.index;
}

uint on_tape(Unit unit, uint time, uint plane) {
    return tape + ((time * TAPE_PLANES + plane) * batch + unit.sequence) * HIDDEN + unit.index;
}

Given load(Unit unit, uint time) {
    Given given = Given(vec4(0), vec3(0), 0.0, 0.0, 1.0, 0.0);
    [[unroll]] for (uint gate = 0; gate < (FORWARD ? GATES : 4); ++gate) {
        given.gates[gate] = arena[FORWARD ? source + place(unit, time, GATES, gate) : on_tape(unit, time, gate)];
    }
    if (!FORWARD) {
        given.before = arena[on_tape(unit, time, 4)];
        given.slope = arena[source + place(unit, time, 1, 0)];
    } else if (IS_GRU) {
        uint own = bias + unit.index;
        given.bias = vec3(arena[own], arena[own + HIDDEN], arena[own + 2 * HIDDEN]);
    }
    if (RESETS != 0) {
        given.keep = arena[keep + unit.sequence * steps + time];
        if (FORWARD) {
            given.start = arena[start + place(unit, time, 1, 0)];
        }
    }
    return given;
}

float sigmoid(float value) {
    return operate(19, value, 0.0);
}

float product(Unit unit, uint gate) {
    float sum = 0.0;
    [[unroll]] for (uint slice = 0; slice < SLICES; ++slice) {
        sum += scratch(SUMS + (slice * ROWS + unit.row) * WIDTH + gate * HIDDEN + unit.index);
    }
    return sum;
}

const uint SLOPE_PLANES = IS_GRU ? 6 + RESETS : 4;

// Leaves the unit's part of the vector in the scratch.
void before_product(Unit unit, uint time, Given given, inout vec2 state) {
    if (FORWARD) {
        state.x = RESETS != 0 ? given.keep * state.x + given.start : state.x;
        scratch(unit.row * DEPTH + unit.index) = state.x;
        return;
    }
    float slope = given.slope + state.x;
    vec4 by_gates, by_product;
    if (IS_GRU) {
        float r = given.gates.x, z = given.gates.y, n = given.gates.z;
        float by_n = slope * (1.0 - z) * (1.0 - n * n);
        by_gates = vec4(by_n * given.gates.w * r * (1.0 - r), slope * (given.before - n) * z * (1.0 - z), by_n, 0);
        by_product = vec4(by_gates.xy, by_n * r, 0);
        state.x = slope * z;
    } else {
        float i = given.gates.x, f = given.gates.y, g = given.gates.z, o = given.gates.w;
        float shown = steady_tanh(f * given.before + i * g);
        float by_c = state.y + slope * o * (1.0 - shown * shown);
        by_gates.xyz = by_c * vec3(g * i * (1.0 - i), given.before * f * (1.0 - f), i * (1.0 - g * g));
        by_gates.w = slope * shown * o * (1.0 - o);
        by_product = by_gates;
        state = vec2(0, by_c * f);
    }
    [[unroll]] for (uint gate = 0; gate < GATES; ++gate) {
        scratch(unit.row * DEPTH + gate * HIDDEN + unit.index) = by_product[gate];
        arena[result + place(unit, time, SLOPE_PLANES, gate)] = by_gates[gate];
        if (IS_GRU) {
            arena[result + place(unit, time, SLOPE_PLANES, 3 + gate)] = by_product[gate];
        }
    }
}

void after_product(Unit unit, uint time, Given given, inout vec2 state) {
    if (!FORWARD) {
        state.x += product(unit, 0);
        if (RESETS != 0) {
            arena[result + place(unit, time, SLOPE_PLANES, 6)] = state.x;
            state.x *= given.keep;
        }
        return;
    }
    vec3 recurrent = vec3(product(unit, 0), product(unit, 1), product(unit, 2));
    float before = IS_GRU ? state.x : state.y;
    vec4 gates;
    if (IS_GRU) {
        recurrent += given.bias;
        float r = sigmoid(given.gates.x + recurrent.x), z = sigmoid(given.gates.y + recurrent.y);
        float n = steady_tanh(given.gates.z + r * recurrent.z);
        gates = vec4(r, z, n, recurrent.z);
        state.x = n + z * (state.x - n);
    } else {
        vec4 total = given.gates + vec4(recurrent, product(unit, 3));
        gates = vec4(sigmoid(total.x), sigmoid(total.y), steady_tanh(total.z), sigmoid(total.w));
        state.y = gates.y * state.y + gates.x * gates.z;
        state.x = gates.w * steady_tanh(state.y);
    }
    arena[result + place(unit, time, 1, 0)] = state.x;
    if (TAPED != 0) {
        [[unroll]] for (uint plane = 0; plane < 4; ++plane) {
            arena[on_tape(unit, time, plane)] = gates[plane];
        }
        arena[on_tape(unit, time, 4)] = before;
    }
}
