// Writes a tensor into an 8-bit sRGB texture. picture.glsl has the layout.
//
// One channel is grey, and without a fourth the picture is opaque.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "picture.glsl"

layout(binding = 1, rgba8) uniform writeonly image2D canvas;

void main() {
    if (INDEX >= count) {
        return;
    }
    vec4 colour = vec4(1);
    for (uint channel = 0; channel < channels; ++channel) {
        colour[channel] = tensor[place(channel)] * gain[channel] + shift[channel];
    }
    colour = channels == 1 ? colour.rrra : is_reversed != 0 ? colour.bgra : colour;
    imageStore(canvas, pixel(), is_linear != 0 ? vec4(to_srgb(colour.rgb), colour.a) : colour);
}
