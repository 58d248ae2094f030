// Attention in one dispatch: a query's products with a row of keys, a chain that turns those scores
// into shares, and the sum of the values by those shares.
//
// Queries are (HEADS, QUERIES, DEPTH), keys (HEADS, KEYS, DEPTH) and values (HEADS, KEYS,
// VALUE_WIDTH), each with three strides. The result is (QUERIES, HEADS, VALUE_WIDTH). A team takes
// one query of one head, as rowwise.glsl describes. If KEEPS, a value whose `keep` is zero is zero.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define SIZED
#include "arena.glsl"

layout(push_constant) uniform Push {
    uint rows, result, queries, keys, values, keep;
    uvec2 padding;
    uvec4 row_starts[2];
};

#define ROW_ID 2
#include "rowwise.glsl"

#define KEYS WIDTH_OF_ROW
layout(constant_id = OWN_ID + 3) const uint HEADS = 1;
layout(constant_id = OWN_ID + 4) const uint QUERIES = 1;
layout(constant_id = OWN_ID + 5) const uint DEPTH = 4;
layout(constant_id = OWN_ID + 6) const uint VALUE_WIDTH = 4;
#define STRIDES(name, id) CONSTANT(name##_0, id) CONSTANT(name##_1, id + 1) CONSTANT(name##_2, id + 2)
STRIDES(QUERY, OWN_ID + 7) STRIDES(KEY, OWN_ID + 10) STRIDES(VALUE, OWN_ID + 13)
// Whether the rows of all three are whole vec4s.
layout(constant_id = OWN_ID + 16) const uint ROWS_ALIGNED = 0;
layout(constant_id = OWN_ID + 17) const uint KEEPS = 0;
// The lanes that share a key, so that they read its memory side by side.
layout(constant_id = OWN_ID + 18) const uint SHARERS = 1;

// In a turn, a lane asks for its KEY_QUADS of two keys, or for one quad of VALUES_EACH values.
const uint KEY_QUADS = DIVIDE_UP(DEPTH, 4 * SHARERS), KEYS_A_TURN = 2 * LANES / SHARERS;
const uint ACROSS = VALUE_WIDTH / 4, SLICES = LANES < ACROSS ? 1 : LANES / ACROSS;
const uint VALUES_EACH = KEYS > 8 * SLICES ? 8 : DIVIDE_UP(KEYS, SLICES);

shared float shares[GROUP * EACH];
// The lanes' parts of the scores, and later of the result.
shared vec4 sums[GROUP];

vec4 key_quads[2 * KEY_QUADS], value_quads[VALUES_EACH];
float kept[VALUES_EACH];

// It has zeros past `length`.
vec4 quad_of_row(uint start, uint stride, uint quad, const uint length, const bool is_within) {
    uvec4 at = four_from(4 * quad, 1);
    at = mix(uvec4(0), start + at * stride, is_within ? bvec4(true) : lessThan(at, uvec4(length)));
    if (ROWS_ALIGNED != 0) {
        return quads[at.x / 4];
    }
    return vec4(arena[at.x], arena[at.y], arena[at.z], arena[at.w]);
}

vec4 own_quad(uint start, uint stride, uint n) {
    return quad_of_row(start, stride, n * SHARERS + LANE % SHARERS, DEPTH, DEPTH % (4 * SHARERS) == 0);
}

#define KEY_AT(first, j) (first + j * (LANES / SHARERS) + LANE / SHARERS)
#define VALUE_AT(first, n) (first + n * SLICES + LANE / ACROSS)

void ask_for_keys(uint head, uint first) {
    [[unroll]] for (uint n = 0; n < 2 * KEY_QUADS; ++n) {
        uint key = min(KEY_AT(first, n / KEY_QUADS), KEYS - 1);
        key_quads[n] = own_quad(keys + head * KEY_0 + key * KEY_1, KEY_2, n % KEY_QUADS);
    }
}

void ask_for_values(uint head, uint first) {
    [[unroll]] for (uint n = 0; n < VALUES_EACH; ++n) {
        uint key = min(VALUE_AT(first, n), KEYS - 1);
        value_quads[n] = quad_of_row(values + head * VALUE_0 + key * VALUE_1, VALUE_2, LANE % ACROSS, VALUE_WIDTH, true);
        kept[n] = KEEPS != 0 ? arena[keep + key] : 1.0;
    }
}

void main() {
    uint asked = WORKGROUP * (GROUP / LANES) + TEAM, row = min(asked, rows - 1);
    uint head = row / QUERIES, query = row % QUERIES, own = TEAM * LANES * EACH;
    vec4 query_quads[KEY_QUADS];
    [[unroll]] for (uint n = 0; n < KEY_QUADS; ++n) {
        query_quads[n] = own_quad(queries + head * QUERY_0 + query * QUERY_1, QUERY_2, n);
    }
    ask_for_keys(head, 0);
    load_operands(row);
    ask_for_values(head, 0);
    [[dont_unroll]] for (uint first = 0; first < KEYS; first += KEYS_A_TURN) {
        AFTER_ALL_LOADS;
        vec2 dots = vec2(0);
        [[unroll]] for (uint n = 0; n < KEY_QUADS; ++n) {
            dots += vec2(dot(query_quads[n], key_quads[n]), dot(query_quads[n], key_quads[KEY_QUADS + n]));
        }
        sums[LOCAL].xy = dots;
        if (first + KEYS_A_TURN < KEYS) {
            ask_for_keys(head, first + KEYS_A_TURN);
        }
        barrier();
        if (LANE % SHARERS == 0) {
            [[unroll]] for (uint other = 1; other < SHARERS; ++other) {
                dots += sums[LOCAL + other].xy;
            }
            [[unroll]] for (uint j = 0; j < 2; ++j) {
                if (KEY_AT(first, j) < KEYS) {
                    shares[own + KEY_AT(first, j)] = dots[j];
                }
            }
        }
    }
    barrier();
    EACH_ELEMENT(i) {
        HELD(0, i) = shares[own + COLUMN(i)];
    }
    // The chain has a reduction, so every lane has read its scores before any writes its shares.
    take_steps();
    EACH_ELEMENT(i) {
        shares[own + LANE + i * LANES] = HELD(ROW_RESULT, i);
    }
    vec4 sum = vec4(0);
    [[dont_unroll]] for (uint first = 0; first < KEYS; first += VALUES_EACH * SLICES) {
        AFTER_ALL_LOADS;
        [[unroll]] for (uint n = 0; n < VALUES_EACH; ++n) {
            vec4 value = mix(vec4(0), value_quads[n], bvec4(kept[n] != 0.0));
            vec4 more = fma(vec4(shares[own + min(VALUE_AT(first, n), KEYS - 1)]), value, sum);
            sum = KEYS % (VALUES_EACH * SLICES) == 0 || VALUE_AT(first, n) < KEYS ? more : sum;
        }
        if (first + VALUES_EACH * SLICES < KEYS) {
            ask_for_values(head, first + VALUES_EACH * SLICES);
        }
    }
    sums[LOCAL] = sum;
    barrier();
    [[unroll]] for (uint done = 0; done < VALUE_WIDTH; done += LANES) {
        uint column = done + LANE;
        if (all(bvec2(asked < rows, column < VALUE_WIDTH))) {
            float total = 0.0;
            [[unroll]] for (uint slice = 0; slice < SLICES; ++slice) {
                total += sums[TEAM * LANES + slice * ACROSS + column / 4][column % 4];
            }
            arena[result + (query * HEADS + head) * VALUE_WIDTH + column] = total;
        }
    }
}
