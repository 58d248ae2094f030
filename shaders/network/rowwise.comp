// A softmax, a normalisation, or any other chain that reduces along its rows, in one dispatch.
// rowwise.glsl says how the rows are shared out. The result is dense.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define SIZED
#include "arena.glsl"

layout(push_constant) uniform Push {
    uint rows, result;
    uvec2 padding;
    uvec4 row_starts[2];
};

#define ROW_ID 2
#include "rowwise.glsl"

void main() {
    uint row = WORKGROUP * (GROUP / LANES) + TEAM;
    load_operands(min(row, rows - 1));
    take_steps();
    [[unroll]] for (uint i = 0; i < EACH; i += HAS_BIT(ROW_ALIGNED, 6) ? 4 : 1) {
        uint place = result + row * WIDTH_OF_ROW + COLUMN(i);
        if (all(bvec2(row < rows, OWNS(i)))) {
            if (HAS_BIT(ROW_ALIGNED, 6)) {
                quads[place / 4] = HELD_QUAD(ROW_RESULT, i);
            } else {
                arena[place] = HELD(ROW_RESULT, i);
            }
        }
    }
}
