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
#define SIZED
#include "arena.glsl"

layout(push_constant) uniform Push {
    uint cells, result, table, pitch;
    uvec4 starts[2];
};

#include "chain.glsl"

#define STAGED_ID OWN_ID
#include "staged.glsl"
#define RESAMPLING_ID OWN_ID + 21
#include "resampling.glsl"

void main() {
    uint chunk = GLOBAL, block = gl_WorkGroupID.z, cell = chunk / ROW_CHUNKS - MARGIN;
    Operands given[CHUNK_LENGTH / 4];
    bvec4 inside[CHUNK_LENGTH / 4];
    [[unroll]] for (uint quad = 0; quad < CHUNK_LENGTH / 4; ++quad) {
        uvec4 indices;
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            uint channel = block * SIDE + chunk % ROW_CHUNKS * CHUNK_LENGTH + 4 * quad + i;
            uvec3 pixel = pixel_of(cell, channel);
            inside[quad][i] = all(bvec2(cell < cells, is_pixel(pixel, channel)));
            pixel = uvec3(min(pixel.xy, uvec2(HEIGHT - 1, WIDTH - 1)), inside[quad][i] ? pixel.z : 0);
            indices[i] = source_of(pixel, table);
        }
        given[quad] = fetch(indices, 4);
    }
    vec4 values[CHUNK_LENGTH / 4];
    [[unroll]] for (uint quad = 0; quad < CHUNK_LENGTH / 4; ++quad) {
        values[quad] = mix(vec4(0), evaluate(given[quad], vec4(0), 4), inside[quad]);
    }
    if (chunk < pitch * ROW_CHUNKS) {
        chunks[FIRST_CHUNK(result) + block * pitch * ROW_CHUNKS + chunk] = AS_CHUNK(values);
    }
}
