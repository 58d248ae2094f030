// What the logistic kernels share. kpcore/compiler/logistic/layout.py describes the same memory.
//
// A kernel names the buffers that it binds, at most four, by defining CONTROL, VECTORS, CHUNK,
// PARTIALS or MOMENTS as a binding number before it includes this file.

#extension GL_EXT_control_flow_attributes : require
#ifdef SUBGROUPS
#extension GL_KHR_shader_subgroup_shuffle : require
#endif

layout(constant_id = 0) const uint STRIDE = 4;  // Floats in a row: 2, or a multiple of 4.
layout(constant_id = 1) const uint OUTPUTS = 1;  // 1 for two classes, else one for each class.
layout(constant_id = 2) const bool WEIGHTED = false;
layout(constant_id = 3) const uint MEMORY = 1;  // Steps that L-BFGS remembers.
layout(constant_id = 4) const uint SLOTS = 1;  // Partial results waiting to be combined.
layout(constant_id = 5) const uint LANES = 1;  // Invocations side by side along a row.
layout(constant_id = 6) const uint TILE = 1;  // Rows that are in flight together.
layout(constant_id = 7) const uint COLUMN_LANES = 1;  // Invocations side by side along a vector.
layout(constant_id = 8) const uint SUBGROUP_SIZE = 1;

// A vector holds, for each output, QUADS vec4s of weights and then (bias, 0, 0, 0).
const uint QUADS = (STRIDE + 3) / 4;
const uint PITCH = QUADS + 1;
const uint COLUMNS = OUTPUTS * PITCH;

bool is_bias(uint column) {
    return column % PITCH == QUADS;
}

#include "../common/math.glsl"
#include "../common/sums.glsl"

#ifdef CONTROL
const uint RUNNING = 0, CONVERGED = 1, EXHAUSTED = 2, DIVERGED = 3;
const uint REST = 0, BACKTRACK = 1, RESTART = 2, ACCEPT = 3;
const uint LOSSES = 2048;
const uint MOST_MEMORY = 24;

struct Settings {
    uint rows;
    uint classes;
    uint iterations;
    float learning_rate;
    float l2;
    float pull;  // How strongly the weights are drawn to ANCHOR.
};

struct State {
    uint status;
    uint passes;  // Passes over the data so far. The first one only measures the start.
    float loss;
    float ceiling;  // A run that ends above this loss has diverged.
    uint pairs;  // Remembered steps, in slots 0 to pairs - 1.
    uint head;  // The slot for the next step.
    uint stalls;
    uint action;  // What `move` is to do.
    float factor;  // The shrinkage for BACKTRACK, else the gradient's share of the direction.
    uint padding;
};

layout(binding = CONTROL, std430) restrict buffer Control {
    Settings settings;
    State state;
    float losses[LOSSES];  // A ring, indexed by pass.
    vec4 products[MOST_MEMORY + 1];
    vec2 gram[MOST_MEMORY * MOST_MEMORY];  // (s_i . y_j, y_i . y_j), by slot.
    vec2 shares[MOST_MEMORY];  // How much of each s and y is in the direction.
    State odd_state;  // See descend_fused.glsl.
};
#endif

#ifdef VECTORS
const uint TRIAL = 0;  // The weights that the next pass measures.
const uint MODEL = COLUMNS;  // The last good weights, in the units of the features as given.
const uint ACCEPTED = 2 * COLUMNS;  // The same, for standardised features.
const uint GRADIENT = 3 * COLUMNS;  // The gradient there.
const uint ANCHOR = 4 * COLUMNS;
const uint SCALE = 5 * COLUMNS;  // MODEL = ACCEPTED * SCALE.
const uint STEPS = 6 * COLUMNS;  // s, for each slot.
const uint CHANGES = (6 + MEMORY) * COLUMNS;  // y, the change of gradient over each step.

layout(binding = VECTORS, std430) restrict buffer Vectors { vec4 vectors[]; };
#endif

#ifdef CHUNK
#if WIDTH == 1
#define Element float
#elif WIDTH == 2
#define Element vec2
#else
#define Element vec4
#endif

// `capacity` rows, then as many labels, then as many sample weights if WEIGHTED: all floats.
layout(binding = CHUNK, std430) restrict CHUNK_ACCESS buffer Chunk { Element chunk[]; };

layout(push_constant) uniform Placement {
    uint capacity;
    uint first_row;
    uint parity;  // See descend_fused.glsl.
    uint workgroups;  // Along x. Godot's Direct3D 12 back end does not tell a kernel that.
};

uint live_rows() {
    return min(capacity, max(settings.rows, first_row) - first_row);
}

float chunk_float(uint index) {
#if WIDTH == 1
    return chunk[index];
#else
    return chunk[index / WIDTH][index % WIDTH];
#endif
}

float label_of(uint row) {
    return chunk_float(capacity * STRIDE + row);
}

float weight_of(uint row) {
    return WEIGHTED ? chunk_float(capacity * (STRIDE + 1) + row) : 1.0;
}
#endif

#ifdef PARTIALS
// SLOTS vectors of summed gradients. The first bias of each also holds the summed loss, in y,
// and the summed sample weight, in z.
layout(binding = PARTIALS, std430) restrict buffer Partials { vec4 partials[]; };

// Each of the first COLUMN_LANES invocations gets its column's sum over SLOTS slots.
vec4 sum_slots(uint first_slot, uint column) {
    const uint side_by_side = GROUP / COLUMN_LANES;
    const uint turns = (SLOTS + side_by_side - 1) / side_by_side, together = turns < 8 ? turns : 8;
    vec4 sum = vec4(0);
    for (uint first = 0; first < SLOTS; first += together * side_by_side) {
        // A load behind a test of the invocation would wait for the one before it.
        [[unroll]] for (uint i = 0; i < together; ++i) {
            uint slot = first + i * side_by_side + INVOCATION / COLUMN_LANES;
            uint index = (first_slot + min(slot, SLOTS - 1)) * COLUMNS + min(column, COLUMNS - 1);
            vec4 value = partials[index];
            sum += slot < SLOTS ? value : vec4(0);
        }
    }
    return sum_by_lane(sum, COLUMN_LANES);
}

// The mean loss's gradient plus the penalty's, which spares the biases.
vec4 penalised(uint column, vec4 summed, float total_weight, vec4 weights, float l2) {
    vec4 mean = summed / total_weight;
    return is_bias(column) ? vec4(mean.x, 0, 0, 0) : mean + l2 * weights;
}
#endif

#ifdef MOMENTS
// (total weight, mean, variance, 0) for each feature: of the rows that the model saw earlier,
// of those and the new rows together, and then of each slot's share of the new rows.
const uint EARLIER = 0, CURRENT = STRIDE, SHARES = 2 * STRIDE;

layout(binding = MOMENTS, std430) restrict buffer Moments { vec4 moments[]; };

// Chan's update. It never subtracts large sums, and a constant column's variance is exactly zero.
vec4 merged(vec4 a, vec4 b) {
    if (a.x == 0.0 || b.x == 0.0) {
        return a.x == 0.0 ? b : a;
    }
    float total = a.x + b.x, share = b.x / total, rest = a.x / total, gap = b.y - a.y;
    return vec4(total, a.y + gap * share, rest * a.z + share * b.z + rest * share * gap * gap, 0);
}

float scale_of(uint feature) {
    float variance = moments[CURRENT + feature].z;
    return variance > 1e-36 ? inversesqrt(variance) : 0.0;
}
#endif
