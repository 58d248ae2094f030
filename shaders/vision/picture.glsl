// What the kernels between textures and tensors share. The addon's picture_step.gd writes Settings.
//
// A picture is `width` by `height` pixels, numbered row by row from the top left. A dispatch takes
// `count` of them from `first`, one to an invocation. Channel c of its pixel i is the float at
// offset + i * pixel_pitch + c * channel_pitch.

layout(local_size_x = 128) in;

layout(std430, binding = 0) buffer Tensor { float tensor[]; };

layout(push_constant) uniform Settings {
    uint width, height, first, count;
    uint offset, pixel_pitch, channel_pitch, channels;
    uint is_reversed;  // Blue comes first.
    uint is_linear;    // The tensor holds linear light, and not sRGB.
    uint is_source_linear;
    uint padding;
    vec4 region;       // The part of the source to take: its corner and its size, in texels.
    vec4 gain, shift;  // Each channel is multiplied and then shifted, in the tensor's order.
};

#define INDEX gl_GlobalInvocationID.x

ivec2 pixel() {
    return ivec2((first + INDEX) % width, (first + INDEX) / width);
}

uint place(uint channel) {
    return offset + INDEX * pixel_pitch + channel * channel_pitch;
}

vec3 to_linear(vec3 c) {
    vec3 curved = pow((max(c, 0.0) + 0.055) / 1.055, vec3(2.4));
    return mix(curved, c / 12.92, lessThan(c, vec3(0.04045)));
}

vec3 to_srgb(vec3 c) {
    vec3 curved = 1.055 * pow(max(c, 1e-6), vec3(1.0 / 2.4)) - 0.055;
    return mix(curved, 12.92 * c, lessThan(c, vec3(0.0031308)));
}
