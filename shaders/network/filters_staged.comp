// Stores a convolution's filters as staged.glsl describes, with `rows` blocks of rows.
//
// An invocation takes one chunk of weights along the depth.
//
// variant:
// variant weights: WEIGHTS
// variant mixed: MIXED SUBGROUPS
// variant mixed_weights: MIXED SUBGROUPS WEIGHTS
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#ifdef MIXED
#include "matrices.glsl"
#endif
#include "arena.glsl"

layout(push_constant) uniform Push { uint count, result, first, rows; uvec2 padding; uint SCALES_AT, ZEROS_AT; };

#define STAGED_ID 0
#include "staged.glsl"

#ifdef WEIGHTS
#define WEIGHT_ID 21
#include "weights.glsl"
#else
#define weight(index) arena[index]
#endif

void main() {
    if (GLOBAL >= count) {
        return;
    }
    // Neighbours take neighbouring taps, since those lie together in the filters.
    uint part = GLOBAL % ROW_CHUNKS, tap = GLOBAL / ROW_CHUNKS % TAPS, rest = GLOBAL / ROW_CHUNKS / TAPS;
    uint row = rest % (rows * SIDE), block = rest / (rows * SIDE);
    vec4 values[CHUNK_LENGTH / 4];
    [[unroll]] for (uint i = 0; i < CHUNK_LENGTH; ++i) {
        uint k = block * SIDE + part * CHUNK_LENGTH + i, index;
        bool exists = find_weight(MODE == 1 ? row : k, MODE == 1 ? k : row, tap, index);
        float value = weight(first + (exists ? index : 0));
        values[i / 4][i % 4] = exists ? value : 0.0;
    }
    uint place = ((block * TAPS + tap) * rows * SIDE + row) * ROW_CHUNKS + part;
    chunks[FIRST_CHUNK(result) + place] = AS_CHUNK(values);
}
