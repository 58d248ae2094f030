// A chain of elementwise operators, programmed through specialisation constants, so that the
// driver folds it into straight code. kpcore/compiler/network/chain.py writes the program.
//
// Register 0 holds the kernel's own result, 1 to 6 the operands, and the rest each step's result.
// A step is an operator's code and its arguments' registers, a byte each. The push constants end
// with `words`: an offset and RANK strides for each operand. They come in fours, since HLSL cannot
// pack an array of scalars there.

#include "operators.glsl"

#ifndef FIRST_WORD
#define FIRST_WORD 0
#endif
#define WORD(index) words[(FIRST_WORD + index) / 4][(FIRST_WORD + index) % 4]

layout(constant_id = 0) const uint RANK = 1;
layout(constant_id = 1) const uint OPERANDS = 1;
layout(constant_id = 2) const uint RESULT = 0;

#define DECLARE(n, step_id, literal_id) \
    layout(constant_id = step_id) const uint STEP##n = 0; \
    layout(constant_id = literal_id) const uint LITERAL##n = 0;
DECLARE(0, 3, 4) DECLARE(1, 5, 6) DECLARE(2, 7, 8) DECLARE(3, 9, 10)
DECLARE(4, 11, 12) DECLARE(5, 13, 14) DECLARE(6, 15, 16) DECLARE(7, 17, 18)
DECLARE(8, 19, 20) DECLARE(9, 21, 22) DECLARE(10, 23, 24) DECLARE(11, 25, 26)
DECLARE(12, 27, 28) DECLARE(13, 29, 30) DECLARE(14, 31, 32) DECLARE(15, 33, 34)

// Dividing by a constant is many times cheaper. The first axis needs no length, so one pipeline
// serves every batch size.
#define AXIS(n, id) layout(constant_id = id) const uint LENGTH##n = 1;
AXIS(1, 35) AXIS(2, 36) AXIS(3, 37) AXIS(4, 38) AXIS(5, 39) AXIS(6, 40) AXIS(7, 41)
#define PEEL(n) places[n] = index % LENGTH##n; index /= LENGTH##n;

#define RUN(n) \
    if (STEP##n == 1) { \
        registers[7 + n] = uintBitsToFloat(LITERAL##n); \
    } else if (STEP##n != 0) { \
        float second = registers[STEP##n >> 16 == 255 ? 0 : STEP##n >> 16]; \
        registers[7 + n] = operate(STEP##n & 255, registers[STEP##n >> 8 & 255], second); \
    }

// The chain's value for the element at `index`, counted in row-major order.
float chain(uint index, float own) {
    uint places[8];
    PEEL(7) PEEL(6) PEEL(5) PEEL(4) PEEL(3) PEEL(2) PEEL(1)
    places[0] = index;
    float registers[23];
    registers[0] = own;
    [[unroll]] for (uint operand = 0; operand < OPERANDS; ++operand) {
        uint first = operand * (RANK + 1), address = WORD(first);
        [[unroll]] for (uint axis = 0; axis < RANK; ++axis) {
            address += places[axis] * WORD(first + 1 + axis);
        }
        registers[1 + operand] = arena[address];
    }
    RUN(0) RUN(1) RUN(2) RUN(3)
    // Drivers inline every step before they drop the unused ones, so fewer compile sooner.
#ifndef SHORT
    RUN(4) RUN(5) RUN(6) RUN(7) RUN(8) RUN(9) RUN(10) RUN(11) RUN(12) RUN(13) RUN(14) RUN(15)
#endif
    return registers[RESULT];
}
