// For each of `count` runs of `span` floats, finds the sum, and the sum of the squared distances
// from the mean. Memory is read once, and a large mean costs no digits.
//
// First a workgroup takes one of a run's `parts`, which it keeps in registers, and the output is
// (2, count, parts). With MERGES, a workgroup joins one run's parts, and the output is (2, count).
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define SIZED
#include "arena.glsl"
#include "operators.glsl"
#include "team.glsl"

layout(push_constant) uniform Push { uint count, result, source, span, parts, unused; uvec2 padding; };

layout(constant_id = 2) const uint MERGES = 0;
// The floats that an invocation holds.
layout(constant_id = 3) const uint EACH = 32;

const uint PART = EACH * GROUP;

float sum_group(float piece) {
    return across_team(false, piece, GROUP, 1);
}

vec2 of_part(uint run, uint part) {
    uint first = source + run * span + part * PART, size = min(PART, span - part * PART);
    float values[EACH], sum = 0.0, squares = 0.0;
    [[unroll]] for (uint i = 0; i < EACH; ++i) {
        values[i] = arena[first + min(i * GROUP + LOCAL, size - 1)];
    }
    AFTER_ALL_LOADS;
    [[unroll]] for (uint i = 0; i < EACH; ++i) {
        sum += i * GROUP + LOCAL < size ? values[i] : 0.0;
    }
    sum = sum_group(sum);
    float mean = sum / float(size);
    [[unroll]] for (uint i = 0; i < EACH; ++i) {
        float away = i * GROUP + LOCAL < size ? values[i] - mean : 0.0;
        squares += away * away;
    }
    return vec2(sum, sum_group(squares));
}

vec2 of_run(uint run) {
    uint first = source + run * parts;
    float sum = 0.0, squares = 0.0;
    for (uint part = LOCAL; part < parts; part += GROUP) {
        sum += arena[first + part];
    }
    sum = sum_group(sum);
    for (uint part = LOCAL; part < parts; part += GROUP) {
        float size = float(min(PART, span - part * PART));
        float away = arena[first + part] / size - sum / float(span);
        squares += arena[first + count * parts + part] + size * away * away;
    }
    return vec2(sum, sum_group(squares));
}

void main() {
    uint outputs = MERGES != 0 ? count : count * parts, own = WORKGROUP;
    if (own >= outputs) {
        return;
    }
    vec2 found = MERGES != 0 ? of_run(own) : of_part(own / parts, own % parts);
    if (LOCAL == 0) {
        arena[result + own] = found.x;
        arena[result + outputs + own] = found.y;
    }
}
