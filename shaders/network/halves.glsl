// Turns each infinity among packed float16s into a NaN, since tanh() would hide an infinity.
uvec2 spoilt(uvec2 pairs) {
    return pairs | (((pairs & 0x7c007c00u) + 0x04000400u) & 0x80008000u) >> 6;
}
