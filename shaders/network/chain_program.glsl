// A chain is a list of elementwise operators. It is given in specialisation constants, so that the
// driver folds it into straight code. kpcore/compiler/network/chain.py writes them.
//
// Register 0 holds the kernel's own result, 1 to 6 the operands, and the rest each step's result.
// A step is an operator's code and its arguments' registers, a byte each. Only the operands' starts
// are push constants, so layers of one shape share a pipeline.

#ifndef CHAIN_IDS
#include "operators.glsl"

#define CONSTANT(name, id) layout(constant_id = id) const uint name = 0;
#define FOUR(name, id) \
    CONSTANT(name##0, id) CONSTANT(name##1, id + 1) CONSTANT(name##2, id + 2) CONSTANT(name##3, id + 3)
#define EIGHT(name, id) FOUR(name##_A, id) FOUR(name##_B, id + 4)
#define LISTED(name) name##_A0, name##_A1, name##_A2, name##_A3, name##_B0, name##_B1, name##_B2, name##_B3

// Declares a chain's constants, with names that start with P.
//
// Its RANK axes count from the innermost. The outermost needs no length, so one pipeline serves every
// batch size. `distance_to` tells how far from an operand's start its element of some index lies.
// DENSE has a bit for each operand for which that is the index itself, and ALIGNED for each whose
// quads are whole vec4s of the arena. ALIGNED's next bit is for the results.
//
// IN_QUADS says that the kernel takes four elements in a row. KEPT is 0, or one more than a register
// that is stored too, at the start that the last operand would have.
#define CHAIN_CONSTANTS(P, id) \
    CONSTANT(P##OPERANDS, id) CONSTANT(P##RESULT, id + 1) CONSTANT(P##IN_QUADS, id + 2) \
    CONSTANT(P##DENSE, id + 3) CONSTANT(P##ALIGNED, id + 4) \
    EIGHT(P##EARLY_STEP, id + 5) EIGHT(P##LATE_STEP, id + 13) \
    EIGHT(P##EARLY_LITERAL, id + 21) EIGHT(P##LATE_LITERAL, id + 29) EIGHT(P##LENGTHS, id + 37) \
    EIGHT(P##STRIDES0, id + 45) EIGHT(P##STRIDES1, id + 53) EIGHT(P##STRIDES2, id + 61) \
    EIGHT(P##STRIDES3, id + 69) EIGHT(P##STRIDES4, id + 77) EIGHT(P##STRIDES5, id + 85) \
    CONSTANT(P##KEPT, id + 93) CONSTANT(P##RANK, id + 94) \
    uint P##lengths[8] = uint[](LISTED(P##LENGTHS)); \
    uint P##strides[48] = uint[](LISTED(P##STRIDES0), LISTED(P##STRIDES1), LISTED(P##STRIDES2), \
                                 LISTED(P##STRIDES3), LISTED(P##STRIDES4), LISTED(P##STRIDES5)); \
    uint P##distance_to(uint operand, uint index) { \
        uint sum = 0, rest = index; \
        [[unroll]] for (uint axis = 0; axis < P##RANK; ++axis) { \
            uint outer = axis + 1 < P##RANK ? rest / max(P##lengths[axis], 1) : 0; \
            sum += (rest - outer * P##lengths[axis]) * P##strides[8 * operand + axis]; \
            rest = outer; \
        } \
        return HAS_BIT(P##DENSE, operand) ? index : sum; \
    }
#define CHAIN_IDS 95
// The first constant after the workgroup's size and one chain.
#define OWN_ID 2 + CHAIN_IDS

#define HAS_BIT(bits, n) ((bits >> n & 1) != 0)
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
