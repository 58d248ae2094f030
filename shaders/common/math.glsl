// Arithmetic that GLSL lacks, or that drivers get wrong.

const float LOWEST = -1e30;

// Drivers may optimise isnan() away, but not a test of the bits.
bool is_finite(float value) {
    return (floatBitsToUint(value) & 0x7f800000u) != 0x7f800000u;
}

// log(1 + x) for x >= 0. Near 1, log() is only good to 2^-21, which would hide a small loss.
float log1p(float x) {
    return x < 0.03125 ? x * (1.0 + x * (-0.5 + x * (1.0 / 3.0 - x * 0.25))) : log(1.0 + x);
}
