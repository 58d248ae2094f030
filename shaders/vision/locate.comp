// Writes the x and y of each pixel's centre, from -1 at the top left to 1 at the bottom right.
// picture.glsl has the layout.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "picture.glsl"

void main() {
    if (INDEX < count) {
        vec2 centre = (vec2(pixel()) + 0.5) / vec2(width, height) * 2.0 - 1.0;
        tensor[place(0)] = centre.x;
        tensor[place(1)] = centre.y;
    }
}
