// The elementwise operators, by their codes in kpcore/graph/elementwise.py.

#include "../common/math.glsl"
#include "hash.glsl"

// Vulkan only promises sin() and cos() within one turn of zero. Two terms keep the digits.
float within_turn(float angle) {
    float turns = round(angle * 0.15915494);
    precise float rest = (angle - turns * 6.28125) - turns * 0.0019353072;
    return rest;
}

// Drivers may optimise isnan() away, but not a test of the bits.
bool is_nan(float value) {
    return (floatBitsToUint(value) & 0x7fffffffu) > 0x7f800000u;
}

// pow() is undefined unless its base is positive.
float power(float base, float exponent) {
    float size = base != 0.0 ? pow(abs(base), exponent)
                             : uintBitsToFloat(exponent < 0.0 ? 0x7f800000u : 0u);
    float odd = fract(0.5 * exponent);
    float turned = odd == 0.0 ? size : odd == 0.5 ? -size : uintBitsToFloat(0x7fc00000u);
    return exponent == 0.0 ? 1.0 : is_nan(base) ? base : base < 0.0 ? turned : size;
}

// Vulkan lets a division be off by 2.5 in the last place. Halves of 12 bits multiply exactly, so
// they give the remainder that corrects it.
float quotient(float a, float b) {
    vec2 whole = vec2(a / b, b), high = uintBitsToFloat(floatBitsToUint(whole) & 0xfffff000u);
    precise vec2 low = whole - high;
    precise float rest = a - high.x * high.y - high.x * low.y - low.x * high.y - low.x * low.y;
    precise float mended = whole.x + rest / b;
    return all(bvec2(is_finite(mended), abs(a) > 1e-30)) ? mended : whole.x;
}

// packHalf2x16() may round either way, so this scales the last place that stays to 1.
float to_half(float value) {
    uint exponent = max(floatBitsToUint(value) >> 23 & 255u, 113u);
    float steps = roundEven(value * uintBitsToFloat(264u - exponent << 23));
    float near = steps * uintBitsToFloat(exponent - 10u << 23);
    return abs(near) > 65504.0 ? near * uintBitsToFloat(0x7f800000u) : near;
}

// Some drivers' tanh() overflows far from zero, some lose its digits near it, and some branch.
float steady_tanh(float value) {
    float s = value * value, series = -0.33333331 + s * (0.13332704 + s * (-0.053749318 + s * 0.019432081));
    float far = 1.0 - 2.0 / (exp2(2.8853901 * min(value, 10.0)) + 1.0);
    return mix(value + value * s * series, far, s > 0.16);
}

// What tanh() turns into erf().
float erf_angle(float value) {
    float s = min(value * value, 25.0);
    float high = 8.76400974e-05 + s * (-5.66907322e-06 + s * 1.41896682e-07);
    float middle = -0.000191826579 + s * (-0.000619790036 + s * high);
    return value * (1.12837927 + s * (0.102769055 + s * middle));
}

// Comparisons stand in for min(), max() and clamp(), which may turn a NaN into a number.
float operate(uint code, float a, float b) {
    switch (code) {
    case 2: return a + b;
    case 3: return a - b;
    case 4: return a * b;
    case 5: return a / b;
    case 6: return a < b || is_nan(b) ? b : a;
    case 7: return a > b || is_nan(b) ? b : a;
    case 8: return float(a > b);
    case 9: return float(a == b);
    case 10:
        return float(scramble(scramble(floatBitsToUint(a)) ^ floatBitsToUint(b)) >> 8) / 16777216.0;
    case 11: return exp(a);
    case 12: return log(a);
    case 13: return sqrt(a);
    case 14: return abs(a);
    case 15: return sin(within_turn(a));
    case 16: return cos(within_turn(a));
    case 17: return a > 0.0 || is_nan(a) ? a : 0.0;
    case 28: a = erf_angle(a); // Falls through.
    case 18: return steady_tanh(a);
    case 19: return (a < 0.0 ? exp(-abs(a)) : 1.0) / (1.0 + exp(-abs(a)));
    case 20: return (a < 0.0 ? 0.0 : a) + log1p(exp(-abs(a)));
    case 21: return b == 0.0 ? 0.0 : a;
    case 22: return power(a, b);
    case 23: return floor(a);
    case 24: return roundEven(a);
    case 25: return float(is_nan(a));
    case 26: return to_half(a);
    case 29: return quotient(a, b);
    default: return atan(a);
    }
}
