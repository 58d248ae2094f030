// Resizes a texture into a tensor, and normalises it. picture.glsl has the layout.
//
// A pixel is the mean of evenly spaced bilinear taps, one for each texel that it covers. So
// shrinking by a whole number is an exact box filter, and enlarging is bilinear.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "picture.glsl"

layout(binding = 1) uniform sampler2D source;

const int MOST_TAPS = 32;  // Along each axis.
const vec3 LUMA = vec3(0.2126, 0.7152, 0.0722);

void main() {
    if (INDEX >= count) {
        return;
    }
    vec2 span = region.zw / vec2(width, height), texels = vec2(textureSize(source, 0));
    ivec2 taps = clamp(ivec2(ceil(span - 1e-3)), 1, MOST_TAPS);
    vec4 sum = vec4(0);
    for (int tap = 0; tap < taps.x * taps.y; ++tap) {
        vec2 within = (vec2(tap % taps.x, tap / taps.x) + 0.5) / vec2(taps);
        // An atlas's neighbours must not bleed in.
        vec2 at = clamp((vec2(pixel()) + within) * span, vec2(0.5), region.zw - 0.5);
        vec4 colour = textureLod(source, (region.xy + at) / texels, 0.0);
        if (is_linear != is_source_linear) {
            colour.rgb = is_linear != 0 ? to_linear(colour.rgb) : to_srgb(colour.rgb);
        }
        sum += colour;
    }
    vec4 mean = sum / float(taps.x * taps.y);
    mean = channels == 1 ? vec4(dot(mean.rgb, LUMA)) : is_reversed != 0 ? mean.bgra : mean;
    for (uint channel = 0; channel < channels; ++channel) {
        tensor[place(channel)] = mean[channel] * gain[channel] + shift[channel];
    }
}
