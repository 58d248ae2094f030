// Evaluates a chain for each pixel of some images, and stores them as staged.glsl describes.
//
// A block of channels has `pitch` cells, of which `cells` belong to images. An invocation takes
// one chunk of a cell's channels, and z picks the block.
//
// variant:
// variant short: SHORT
// variant mixed: MIXED SUBGROUPS
// variant mixed_short: MIXED SUBGROUPS SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#ifdef MIXED
#include "matrices.glsl"
#endif
#include "arena.glsl"

layout(push_constant) uniform Push {
    uint cells, result, table, pitch;
    uvec4 words[7];
};
#define FIRST_WORD 1

#include "chain.glsl"

#define STAGED_ID 42
#include "staged.glsl"
#define RESAMPLING_ID 63
#include "resampling.glsl"

void main() {
    uint chunk = GLOBAL, block = gl_WorkGroupID.z, cell = chunk / ROW_CHUNKS - MARGIN;
    if (chunk >= pitch * ROW_CHUNKS) {
        return;
    }
    vec4 values[CHUNK_LENGTH / 4];
    [[unroll]] for (uint i = 0; i < CHUNK_LENGTH; ++i) {
        uint channel = block * SIDE + chunk % ROW_CHUNKS * CHUNK_LENGTH + i;
        uvec3 pixel = pixel_of(cell, channel);
        bool inside = all(bvec2(cell < cells, is_pixel(pixel, channel)));
        // With no branch, all the loads are in flight together.
        pixel = uvec3(min(pixel.xy, uvec2(HEIGHT - 1, WIDTH - 1)), inside ? pixel.z : 0);
        float value = chain(source_of(pixel, table), 0.0);
        values[i / 4][i % 4] = inside ? value : 0.0;
    }
    chunks[FIRST_CHUNK(result) + block * pitch * ROW_CHUNKS + chunk] = AS_CHUNK(values);
}
