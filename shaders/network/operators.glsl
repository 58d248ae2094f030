// The elementwise operators, by their codes in kpcore/graph/elementwise.py.

#include "../common/math.glsl"
#include "hash.glsl"

// Vulkan only promises sin() and cos() within one turn of zero. Two terms keep the digits.
float within_turn(float angle) {
    float turns = round(angle * 0.15915494);
    precise float rest = (angle - turns * 6.28125) - turns * 0.0019353072;
    return rest;
}

// Comparisons stand in for min(), max() and clamp(), which may turn a NaN into a number.
float operate(uint code, float a, float b) {
    switch (code) {
    case 2: return a + b;
    case 3: return a - b;
    case 4: return a * b;
    case 5: return a / b;
    case 6: return a < b ? b : a;
    case 7: return a > b ? b : a;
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
    case 17: return a < 0.0 ? 0.0 : a;
    // Some drivers' tanh() overflows far from zero, and loses its digits near it.
    case 18: return abs(a) > 10.0 ? sign(a) : abs(a) < 0.03 ? a - a * a * a / 3.0 : tanh(a);
    case 19: return (a < 0.0 ? exp(-abs(a)) : 1.0) / (1.0 + exp(-abs(a)));
    default: return (a < 0.0 ? 0.0 : a) + log1p(exp(-abs(a)));
    }
}
