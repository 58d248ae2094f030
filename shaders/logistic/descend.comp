// The descent step as a dispatch of its own: see descend.glsl.
//
// variant: GROUP=128
// variant subgroups: GROUP=256 SUBGROUPS
#version 450
#extension GL_GOOGLE_include_directive : require

#define CONTROL 0
#define VECTORS 1
#define PARTIALS 2
#include "layout.glsl"
#include "descend.glsl"

void main() {
    descend();
}
