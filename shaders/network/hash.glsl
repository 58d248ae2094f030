// A bijection in which every bit affects every other: MurmurHash3's finaliser.
uint scramble(uint bits) {
    bits = (bits ^ bits >> 16) * 0x85ebca6bu;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
    return bits ^ bits >> 16;
}
