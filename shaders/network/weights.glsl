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
layout(std430, binding = 1) readonly buffer CodePairs { uvec2 code_pairs[]; };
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
        vec2 pair = unpackHalf2x16(word);
        return index % 2 == 0 ? pair.x : pair.y;
    }
    if (format == UINT4) {
        return float(word >> index % 8 * 4 & 15);
    }
    uint topmost = word << 24 - index % 4 * 8;
    return format == INT8 ? float(int(topmost) >> 24) : float(topmost >> 24);
}

uint block_of(uint index) {
    uint across = (COLUMNS + BLOCK_COLUMNS - 1) / BLOCK_COLUMNS;
    return index / COLUMNS / BLOCK_ROWS * across + index % COLUMNS / BLOCK_COLUMNS;
}

// The words that hold a block's scale and its zero.
uvec2 factor_words(uint block) {
    uint scale = SCALES_AT + block * SCALE_STEP, zero = ZEROS_AT + block * ZERO_STEP;
    uvec2 found = uvec2(0);
    if (SCALES != ABSENT) {
        found.x = SCALES == IN_ARENA ? floatBitsToUint(arena[scale]) : scales[word_of(SCALES, scale)];
    }
    if (ZEROS != ABSENT) {
        found.y = ZEROS == IN_ARENA ? floatBitsToUint(arena[zero]) : zeros[word_of(ZEROS, zero)];
    }
    return found;
}

float scaled(float code, uvec2 words, uint block) {
    float scale = decoded(SCALES == IN_ARENA ? FLOAT32 : SCALES, words.x, SCALES_AT + block * SCALE_STEP);
    float zero = decoded(ZEROS == IN_ARENA ? FLOAT32 : ZEROS, words.y, ZEROS_AT + block * ZERO_STEP);
    code = ZEROS == ABSENT ? code : code - zero;
    return SCALES == ABSENT ? code : code * scale;
}

float weight(uint index) {
    return scaled(decoded(FORMAT, codes[word_of(FORMAT, index)], index), factor_words(block_of(index)), block_of(index));
}

// Four weights as they lie in memory. Nothing waits for them to arrive until they are `widened`.
struct Coded {
    uvec4 indices, codes, blocks;
    uvec2 factors[4];
};

// If `aligned`, they are four in a row from a multiple of 4.
Coded coded(uvec4 indices, const bool aligned) {
    Coded found;
    found.indices = indices;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        if (!aligned) {
            found.codes[i] = codes[word_of(FORMAT, indices[i])];
        }
        bool in_one_row = aligned && COLUMNS % 4 == 0, is_first_block = in_one_row && BLOCK_COLUMNS % 4 == 0;
        uint first = block_of(indices.x);
        found.blocks[i] = is_first_block ? first : in_one_row && BLOCK_COLUMNS == 1 ? first + i : block_of(indices[i]);
        found.factors[i] = is_first_block && i > 0 ? found.factors[0] : factor_words(found.blocks[i]);
    }
    if (aligned && FORMAT == FLOAT32) {
        found.codes = code_quads[indices.x / 4];
    } else if (aligned && FORMAT == FLOAT16) {
        found.codes = code_pairs[indices.x / 4].xxyy;
    } else if (aligned) {
        found.codes = uvec4(codes[word_of(FORMAT, indices.x)]);
    }
    return found;
}

vec4 widened(Coded given, const bool aligned) {
    vec4 quad;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        float code = decoded(FORMAT, given.codes[i], aligned ? (given.indices.x & 4) + i : given.indices[i]);
        quad[i] = scaled(code, given.factors[i], given.blocks[i]);
    }
    return quad;
}
