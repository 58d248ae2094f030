// Runs the chain of chain_program.glsl on up to four elements at a time. Loading its operands is a
// step apart, so that a kernel can do other work while they arrive.
//
// The includer's push constants have the operands' `starts`. They come in fours, since HLSL cannot
// pack an array of scalars there.

#include "chain_program.glsl"

CHAIN_CONSTANTS(CHAIN_, 2)
#define IN_QUADS (CHAIN_IN_QUADS != 0)

struct Operands {
    vec4 values[6];
};

// For the first `count` of these elements, counted in row-major order from where the operands start.
Operands fetch_from(uint firsts[6], uvec4 indices, const uint count) {
    Operands found = Operands(vec4[6](vec4(0), vec4(0), vec4(0), vec4(0), vec4(0), vec4(0)));
    [[unroll]] for (uint n = 0; n < CHAIN_OPERANDS; ++n) {
        [[unroll]] for (uint i = 0; i < (IN_QUADS ? 1 : count); ++i) {
            uint address = firsts[n] + CHAIN_distance_to(n, indices[i]);
            if (IN_QUADS) {
                found.values[n] = quad_at(address, CHAIN_strides[8 * n], HAS_BIT(CHAIN_ALIGNED, n));
            } else {
                found.values[n][i] = arena[address];
            }
        }
    }
    return found;
}

#define STARTS uint[](starts[0].x, starts[0].y, starts[0].z, starts[0].w, starts[1].x, starts[1].y)
#define fetch(indices, count) fetch_from(STARTS, indices, count)

#define RUN(place, step, literal) \
    if (step == 1) { \
        registers[place] = uintBitsToFloat(literal); \
    } else if (step != 0) { \
        registers[place] = operate(step & 255, registers[FIRST_ARGUMENT(step)], registers[SECOND_ARGUMENT(step)]); \
    }

// The latest values of the register that is kept.
vec4 kept_values = vec4(0);

vec4 evaluate(Operands given, vec4 own, const uint count) {
    [[unroll]] for (uint i = 0; i < count; ++i) {
        float registers[23];
        registers[0] = own[i];
        [[unroll]] for (uint n = 0; n < CHAIN_OPERANDS; ++n) {
            registers[1 + n] = given.values[n][i];
        }
        FIRST_STEPS(RUN, CHAIN_)
#ifndef SHORT
        OTHER_STEPS(RUN, CHAIN_)
#endif
        own[i] = registers[CHAIN_RESULT];
        kept_values[i] = registers[max(CHAIN_KEPT, 1) - 1];
    }
    return own;
}

// The chain's value for one element.
float chain(uint index, float own) {
    return evaluate(fetch(uvec4(index), 1), vec4(own), 1).x;
}

// Writes the first `count` of the values that are `inside` to the arena, from `start` on.
void store_at(uint start, const bool aligned, uvec4 indices, bvec4 inside, vec4 values, const uint count) {
    if (aligned) {
        if (inside.x) {
            quads[(start + indices.x) / 4] = values;
        }
        return;
    }
    [[unroll]] for (uint i = 0; i < count; ++i) {
        if (inside[i]) {
            arena[start + indices[i]] = values[i];
        }
    }
}

void store(uint start, uvec4 indices, bvec4 inside, vec4 results, const uint count) {
    store_at(start, HAS_BIT(CHAIN_ALIGNED, 6), indices, inside, results, count);
}
