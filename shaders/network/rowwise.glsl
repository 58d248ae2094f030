// Runs a chain on whole rows of WIDTH elements, so that its steps can also be a row's sum (code 30)
// or its maximum (31). LANES neighbouring invocations share a row, and hold EACH elements apiece.

#include "chain.glsl"

layout(constant_id = 42) const uint WIDTH = 1;
layout(constant_id = 43) const uint LANES = 1;
layout(constant_id = 44) const uint EACH = 1;

#define LANE (LOCAL % LANES)
#define TEAM (LOCAL / LANES)
// An invocation with no element or no row of its own repeats the last one, and stores nothing.
#define OWN_ROW (WORKGROUP * (GROUP / LANES) + TEAM)
#define ROW min(OWN_ROW, rows - 1)
#define OWNS(i) (LANE + i * LANES < WIDTH)
#define COLUMN(i) min(LANE + i * LANES, WIDTH - 1)
#define EACH_ELEMENT(i) [[unroll]] for (uint i = 0; i < EACH; ++i)
#define HELD(register, i) held[(register) * EACH + i]

float held[23 * EACH];
shared float pieces[GROUP];

float combine(uint code, float a, float b) {
    return code == 30 ? a + b : a < b || is_nan(b) ? b : a;
}

// Every invocation of the team gets the same result.
float across_row(uint code, uint source) {
    float piece = code == 30 && !OWNS(0) ? 0.0 : HELD(source, 0);
    [[unroll]] for (uint i = 1; i < EACH; ++i) {
        piece = combine(code, piece, code == 30 && !OWNS(i) ? 0.0 : HELD(source, i));
    }
    // Up to 16 pieces at a time become one, so two rounds do for any team.
    [[unroll]] for (uint apart = 1; apart < LANES; apart *= 16) {
        uint count = min(16, LANES / apart), first = LOCAL / (count * apart) * count * apart + LOCAL % apart;
        pieces[LOCAL] = piece;
        barrier();
        piece = pieces[first];
        [[unroll]] for (uint i = 1; i < count; ++i) {
            piece = combine(code, piece, pieces[first + i * apart]);
        }
        barrier();
    }
    return piece;
}

void take_step(uint place, uint step, uint literal) {
    uint code = step & 255, first = step >> 8 & 255, second = step >> 16 == 255 ? 0 : step >> 16;
    if (code == 1 || code >= 30) {
        float same = code == 1 ? uintBitsToFloat(literal) : across_row(code, first);
        EACH_ELEMENT(i) {
            HELD(place, i) = same;
        }
    } else {
        EACH_ELEMENT(i) {
            HELD(place, i) = operate(code, HELD(first, i), HELD(second, i));
        }
    }
}

void load_operands() {
    EACH_ELEMENT(i) {
        uint index = ROW * WIDTH + COLUMN(i), places[8];
        PEEL(7) PEEL(6) PEEL(5) PEEL(4) PEEL(3) PEEL(2) PEEL(1)
        places[0] = index;
        [[unroll]] for (uint operand = 0; operand < OPERANDS; ++operand) {
            uint first = operand * (RANK + 1), address = WORD(first);
            [[unroll]] for (uint axis = 0; axis < RANK; ++axis) {
                address += places[axis] * WORD(first + 1 + axis);
            }
            HELD(1 + operand, i) = arena[address];
        }
    }
}

#define TAKE(n) if (STEP##n != 0) { take_step(7 + n, STEP##n, LITERAL##n); }

// It leaves the results in the register RESULT.
void take_steps() {
    TAKE(0) TAKE(1) TAKE(2) TAKE(3)
#ifndef SHORT
    TAKE(4) TAKE(5) TAKE(6) TAKE(7) TAKE(8) TAKE(9) TAKE(10) TAKE(11) TAKE(12) TAKE(13) TAKE(14) TAKE(15)
#endif
}
