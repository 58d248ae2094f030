// Runs a chain on whole rows of WIDTH elements, so that its steps can also be a row's sum (code 30)
// or its maximum (31). LANES neighbouring invocations share a row, and hold EACH elements apiece.
//
// The includer defines ROW_ID, the first of this file's constants, and has `row_starts` among its
// push constants. chain_program.glsl describes the chain.

#include "chain_program.glsl"
#include "team.glsl"

CHAIN_CONSTANTS(ROW_, ROW_ID)
layout(constant_id = ROW_ID + CHAIN_IDS) const uint WIDTH_OF_ROW = 1;
layout(constant_id = ROW_ID + CHAIN_IDS + 1) const uint LANES = 1;
layout(constant_id = ROW_ID + CHAIN_IDS + 2) const uint EACH = 1;

// The elements that an invocation holds side by side.
const uint SIDE_BY_SIDE = ROW_IN_QUADS != 0 ? 4 : 1;

#define LANE (LOCAL % LANES)
#define TEAM (LOCAL / LANES)
// An invocation with no element of its own repeats the last one, and stores nothing.
#define FIRST_COLUMN(i) ((LANE + (i) / SIDE_BY_SIDE * LANES) * SIDE_BY_SIDE)
#define OWNS(i) any(bvec2(LANES * EACH == WIDTH_OF_ROW, FIRST_COLUMN(i) < WIDTH_OF_ROW))
#define COLUMN(i) (min(FIRST_COLUMN(i), WIDTH_OF_ROW - SIDE_BY_SIDE) + (i) % SIDE_BY_SIDE)
#define EACH_ELEMENT(i) [[unroll]] for (uint i = 0; i < EACH; ++i)
#define HELD(register, i) held[(register) * EACH + i]
#define HELD_QUAD(register, i) vec4(HELD(register, i), HELD(register, i + 1), HELD(register, i + 2), HELD(register, i + 3))

float held[23 * EACH];

// Every invocation of the team gets the same result.
float across_row(bool is_maximum, uint source) {
    float piece = is_maximum || OWNS(0) ? HELD(source, 0) : 0.0;
    [[unroll]] for (uint i = 1; i < EACH; ++i) {
        piece = combine(is_maximum, piece, is_maximum || OWNS(i) ? HELD(source, i) : 0.0);
    }
    return across_team(is_maximum, piece, LANES, 1);
}

void take_step(uint place, uint step, uint literal) {
    uint code = step & 255;
    if (code == 1 || code >= 30) {
        float same = code == 1 ? uintBitsToFloat(literal) : across_row(code == 31, FIRST_ARGUMENT(step));
        EACH_ELEMENT(i) {
            HELD(place, i) = same;
        }
    } else {
        EACH_ELEMENT(i) {
            HELD(place, i) = operate(code, HELD(FIRST_ARGUMENT(step), i), HELD(SECOND_ARGUMENT(step), i));
        }
    }
}

// Register 0 becomes zeros.
void load_operands(uint row) {
    [[unroll]] for (uint n = 0; n < ROW_OPERANDS; ++n) {
        uint start = row_starts[n / 4][n % 4] + ROW_distance_to(n, row * WIDTH_OF_ROW), stride = ROW_strides[8 * n];
        [[unroll]] for (uint i = 0; i < EACH; i += SIDE_BY_SIDE) {
            vec4 quad = quad_at(start + COLUMN(i) * stride, ROW_IN_QUADS * stride, HAS_BIT(ROW_ALIGNED, n));
            [[unroll]] for (uint j = 0; j < SIDE_BY_SIDE; ++j) {
                HELD(1 + n, i + j) = quad[j];
            }
        }
    }
    EACH_ELEMENT(i) {
        HELD(0, i) = 0.0;
    }
}

#define TAKE(place, step, literal) if (step != 0) { take_step(place, step, literal); }

// It leaves the results in the register ROW_RESULT.
void take_steps() {
    FIRST_STEPS(TAKE, ROW_)
    OTHER_STEPS(TAKE, ROW_)
}
