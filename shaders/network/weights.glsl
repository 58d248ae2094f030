// Reads a tensor of weights from a buffer of its own, and widens each to (code - zero) * scale.
// kpcore/graph/weights.py describes the formats and the blocks.
//
// The includer defines WEIGHT_ID, the first free specialisation constant, and SCALES_AT and
// ZEROS_AT, the index of the first scale and of the first zero in their buffers.

#define FLOAT32 0
#define FLOAT16 1
#define INT8 2
#define UINT8 3
#define UINT4 4
// Scales and zeros have one of those formats, in their own binding, or else one of these.
#define IN_ARENA 5
#define ABSENT 6

layout(constant_id = WEIGHT_ID) const uint FORMAT = FLOAT32;
layout(constant_id = WEIGHT_ID + 1) const uint COLUMNS = 4;
layout(constant_id = WEIGHT_ID + 2) const uint BLOCK_ROWS = 1;
layout(constant_id = WEIGHT_ID + 3) const uint BLOCK_COLUMNS = 4;
layout(constant_id = WEIGHT_ID + 4) const uint SCALES = ABSENT;
// 1 if each block has its own, and 0 if one serves all.
layout(constant_id = WEIGHT_ID + 5) const uint SCALE_STEP = 0;
layout(constant_id = WEIGHT_ID + 6) const uint ZEROS = ABSENT;
layout(constant_id = WEIGHT_ID + 7) const uint ZERO_STEP = 0;

layout(std430, binding = 1) readonly buffer Codes { uint codes[]; };
layout(std430, binding = 1) readonly buffer CodeQuads { uvec4 code_quads[]; };
layout(std430, binding = 2) readonly buffer Scales { uint scales[]; };
layout(std430, binding = 3) readonly buffer Zeros { uint zeros[]; };

uint word_of(uint format, uint index) {
    return index >> (format == FLOAT32 ? 0 : format == FLOAT16 ? 1 : format == UINT4 ? 3 : 2);
}

// The element at `index`, from the word that holds it.
float decoded(uint format, uint word, uint index) {
    if (format == FLOAT32) {
        return uintBitsToFloat(word);
    }
    if (format == FLOAT16) {
        return unpackHalf2x16(word >> index % 2 * 16).x;
    }
    if (format == UINT4) {
        return float(word >> index % 8 * 4 & 15);
    }
    uint bits = word >> index % 4 * 8 & 255;
    return format == INT8 ? float(bits ^ 128) - 128.0 : float(bits);
}

uint block_of(uint index) {
    uint across = (COLUMNS + BLOCK_COLUMNS - 1) / BLOCK_COLUMNS;
    return index / COLUMNS / BLOCK_ROWS * across + index % COLUMNS / BLOCK_COLUMNS;
}

// A block's scale and zero.
vec2 factors(uint block) {
    uint scale = SCALES_AT + block * SCALE_STEP, zero = ZEROS_AT + block * ZERO_STEP;
    vec2 found = vec2(1, 0);
    if (SCALES != ABSENT) {
        found.x = SCALES == IN_ARENA ? arena[scale] : decoded(SCALES, scales[word_of(SCALES, scale)], scale);
    }
    if (ZEROS != ABSENT) {
        found.y = ZEROS == IN_ARENA ? arena[zero] : decoded(ZEROS, zeros[word_of(ZEROS, zero)], zero);
    }
    return found;
}

float weight(uint index) {
    vec2 own = factors(block_of(index));
    return (decoded(FORMAT, codes[word_of(FORMAT, index)], index) - own.y) * own.x;
}

// Four weights in a row. `index` is a multiple of 4.
vec4 weight_quad(uint index) {
    uint word = word_of(FORMAT, index);
    vec4 quad;
    if (FORMAT == FLOAT32) {
        quad = uintBitsToFloat(code_quads[index / 4]);
    } else if (FORMAT == FLOAT16) {
        quad = vec4(unpackHalf2x16(codes[word]), unpackHalf2x16(codes[word + 1]));
    } else if (FORMAT == UINT4) {
        quad = vec4(uvec4(codes[word] >> (index & 4) * 4) >> uvec4(0, 4, 8, 12) & 15);
    } else if (FORMAT == INT8) {
        quad = vec4(ivec4(uvec4(codes[word]) << uvec4(24, 16, 8, 0)) >> 24);
    } else {
        quad = vec4(uvec4(codes[word]) >> uvec4(0, 8, 16, 24) & 255);
    }
    if ((COLUMNS | BLOCK_COLUMNS) % 4 == 0) {
        vec2 own = factors(block_of(index));
        return (quad - own.y) * own.x;
    }
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        vec2 own = factors(COLUMNS % 4 == 0 && BLOCK_COLUMNS == 1 ? block_of(index) + i : block_of(index + i));
        quad[i] = (quad[i] - own.y) * own.x;
    }
    return quad;
}
