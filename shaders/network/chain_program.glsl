// A chain is a list of elementwise operators. It is given in specialisation constants, so that the
// driver folds it into straight code. kpcore/compiler/network/chain.py writes them.
//
// Register 0 holds the kernel's own result, 1 to 6 the operands, and the rest each step's result.
// A step is an operator's code and its arguments' registers, a byte each. Only the operands' starts
// are push constants, so layers of one shape share a pipeline.

#ifndef CHAIN_IDS
#include "operators.glsl"

// A number for each of eight axes, from the innermost out.
struct Axes {
    uvec4 inner, outer;
};

#define CONSTANT(name, id) layout(constant_id = id) const uint name = 0;
#define FOUR(name, id) \
    CONSTANT(name##0, id) CONSTANT(name##1, id + 1) CONSTANT(name##2, id + 2) CONSTANT(name##3, id + 3)
#define EIGHT(name, id) FOUR(name##_A, id) FOUR(name##_B, id + 4)
#define AXES(name) \
    Axes(uvec4(name##_A0, name##_A1, name##_A2, name##_A3), uvec4(name##_B0, name##_B1, name##_B2, name##_B3))

// Declares a chain's constants, with names that start with P. DENSE has a bit for each operand that
// lies in the order of the results, and ALIGNED for each whose quads are whole vec4s of the arena.
// ALIGNED's next bit is for the results. IN_QUADS says that the kernel takes four elements in a row.
// KEPT is 0, or one more than a register that is stored too, where the last operand would be.
#define CHAIN_CONSTANTS(P, id) \
    CONSTANT(P##OPERANDS, id) CONSTANT(P##RESULT, id + 1) CONSTANT(P##IN_QUADS, id + 2) \
    CONSTANT(P##DENSE, id + 3) CONSTANT(P##ALIGNED, id + 4) \
    EIGHT(P##EARLY_STEP, id + 5) EIGHT(P##LATE_STEP, id + 13) \
    EIGHT(P##EARLY_LITERAL, id + 21) EIGHT(P##LATE_LITERAL, id + 29) EIGHT(P##LENGTHS, id + 37) \
    EIGHT(P##STRIDES0, id + 45) EIGHT(P##STRIDES1, id + 53) EIGHT(P##STRIDES2, id + 61) \
    EIGHT(P##STRIDES3, id + 69) EIGHT(P##STRIDES4, id + 77) EIGHT(P##STRIDES5, id + 85) \
    CONSTANT(P##KEPT, id + 93)
#define CHAIN_IDS 94
// The first constant after the workgroup's size and one chain.
#define OWN_ID 2 + CHAIN_IDS

#define HAS_BIT(bits, n) ((bits >> n & 1) != 0)
#define EACH_OPERAND(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5)
#define FOUR_STEPS(DO, step, literal, first) \
    DO(first, step##0, literal##0) DO(first + 1, step##1, literal##1) \
    DO(first + 2, step##2, literal##2) DO(first + 3, step##3, literal##3)
// Drivers inline every step before they drop the unused ones, so fewer compile sooner.
#define FIRST_STEPS(DO, P) FOUR_STEPS(DO, P##EARLY_STEP_A, P##EARLY_LITERAL_A, 7)
#define OTHER_STEPS(DO, P) \
    FOUR_STEPS(DO, P##EARLY_STEP_B, P##EARLY_LITERAL_B, 11) \
    FOUR_STEPS(DO, P##LATE_STEP_A, P##LATE_LITERAL_A, 15) FOUR_STEPS(DO, P##LATE_STEP_B, P##LATE_LITERAL_B, 19)
#define FIRST_ARGUMENT(step) (step >> 8 & 255)
#define SECOND_ARGUMENT(step) (step >> 16 == 255 ? 0 : step >> 16)

// The outermost axis has a length of 0, and takes all that is left. So one pipeline serves every
// batch size.
uint peel(inout uint index, uint length) {
    uint rest = length == 0 ? 0 : index / max(length, 1), place = index - rest * length;
    index = rest;
    return place;
}

// Where an element lies along each axis, from its index in row-major order.
Axes places_of(uint index, Axes lengths) {
    uvec4 inner = lengths.inner, outer = lengths.outer;
    return Axes(uvec4(peel(index, inner.x), peel(index, inner.y), peel(index, inner.z), peel(index, inner.w)),
                uvec4(peel(index, outer.x), peel(index, outer.y), peel(index, outer.z), index));
}

uint distance_to(Axes places, Axes strides) {
    uvec4 parts = places.inner * strides.inner + places.outer * strides.outer;
    return parts.x + parts.y + parts.z + parts.w;
}

// Four elements that lie `stride` apart.
vec4 quad_at(uint address, uint stride, bool aligned) {
    if (aligned) {
        return quads[address / 4];
    }
    if (stride == 0) {
        return vec4(arena[address]);
    }
    return vec4(arena[address], arena[address + stride], arena[address + 2 * stride], arena[address + 3 * stride]);
}
#endif
