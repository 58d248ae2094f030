// Attention in one dispatch: a query's products with WIDTH keys, a chain that turns those scores
// into shares, and the sum of the values by those shares.
//
// Queries are (HEADS, QUERIES, DEPTH), keys (HEADS, WIDTH, DEPTH) and values (HEADS, WIDTH,
// VALUE_WIDTH), each with three strides. The result is (QUERIES, HEADS, VALUE_WIDTH). A team takes
// one query of one head, as rowwise.glsl describes. If KEEPS, a value whose `keep` is zero is zero.
//
// variant:
// variant short: SHORT
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define QUADS
#include "arena.glsl"

layout(push_constant) uniform Push {
    uint rows, result, queries, keys, values, keep;
    uvec2 padding;
    uvec4 words[6];
};

#include "rowwise.glsl"

layout(constant_id = 45) const uint HEADS = 1;
layout(constant_id = 46) const uint QUERIES = 1;
layout(constant_id = 47) const uint DEPTH = 4;
layout(constant_id = 48) const uint VALUE_WIDTH = 4;
#define STRIDES(name, a, b, c) \
    layout(constant_id = a) const uint name##_0 = 1; \
    layout(constant_id = b) const uint name##_1 = 1; \
    layout(constant_id = c) const uint name##_2 = 1;
STRIDES(QUERY, 49, 50, 51) STRIDES(KEY, 52, 53, 54) STRIDES(VALUE, 55, 56, 57)
// Whether the rows of all three are whole vec4s.
layout(constant_id = 58) const uint IN_QUADS = 0;
layout(constant_id = 59) const uint KEEPS = 0;

// For the values, the lanes form SLICES, which share out the keys. A lane takes one quad.
const uint ACROSS = VALUE_WIDTH / 4, SLICES = LANES / ACROSS;
// The loads that a lane has in flight.
#define TOGETHER 16

shared float shares[GROUP * EACH];
shared vec4 sums[GROUP];

vec4 quad_at(uint start, uint stride, uint quad, uint length) {
    if (IN_QUADS != 0) {
        return quads[start / 4 + quad];
    }
    vec4 found;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        found[i] = read_if(4 * quad + i < length, start + (4 * quad + i) * stride);
    }
    return found;
}

void main() {
    uint head = ROW / QUERIES, query = ROW % QUERIES, own = TEAM * LANES * EACH;
    load_operands();
    EACH_ELEMENT(i) {
        HELD(0, i) = 0.0;
    }
    for (uint first = 0; 4 * first < DEPTH; first += TOGETHER / 2) {
        [[unroll]] for (uint turn = 0; turn < TOGETHER / 2; ++turn) {
            uint quad = first + turn;
            if (any(bvec2(DEPTH % (2 * TOGETHER) == 0, 4 * quad < DEPTH))) {
                vec4 asked = quad_at(queries + head * QUERY_0 + query * QUERY_1, QUERY_2, quad, DEPTH);
                EACH_ELEMENT(i) {
                    HELD(0, i) += dot(asked, quad_at(keys + head * KEY_0 + COLUMN(i) * KEY_1, KEY_2, quad, DEPTH));
                }
            }
        }
    }
    take_steps();
    EACH_ELEMENT(i) {
        shares[own + LANE + i * LANES] = HELD(RESULT, i);
    }
    barrier();
    vec4 sum = vec4(0);
    for (uint first = 0; first < WIDTH; first += TOGETHER * SLICES) {
        [[unroll]] for (uint turn = 0; turn < min(TOGETHER, (WIDTH + SLICES - 1) / SLICES); ++turn) {
            uint wanted = first + turn * SLICES + LANE / ACROSS, key = min(wanted, WIDTH - 1);
            vec4 value = quad_at(values + head * VALUE_0 + key * VALUE_1, VALUE_2, LANE % ACROSS, VALUE_WIDTH);
            value = KEEPS != 0 && arena[keep + key] == 0.0 ? vec4(0) : value;
            sum = wanted < WIDTH ? fma(vec4(shares[own + key]), value, sum) : sum;
        }
    }
    sums[LOCAL] = sum;
    barrier();
    if (all(bvec2(OWN_ROW < rows, LANE < ACROSS))) {
        [[unroll]] for (uint slice = 1; slice < SLICES; ++slice) {
            sum += sums[LOCAL + slice * ACROSS];
        }
        uint place = result + (query * HEADS + head) * VALUE_WIDTH + 4 * LANE;
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            arena[place + i] = sum[i];
        }
    }
}
