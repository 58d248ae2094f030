// Takes a sum or a maximum across a team of invocations. The order is fixed, so results repeat.

// Rounds use the two halves in turn, which spares each a second barrier.
shared float pieces[2 * GROUP];
uint rounds = 0;

float combine(bool is_maximum, float a, float b) {
    return !is_maximum ? a + b : any(bvec2(a < b, is_nan(b))) ? b : a;
}

// A team has `lanes` members, which lie `gap` apart. Both are powers of two. Every invocation of the
// workgroup must make the call, and each gets its team's result.
float across_team(bool is_maximum, float piece, const uint lanes, const uint gap) {
    // Up to 16 pieces at a time become one, or 32 if that is all of them.
    [[unroll]] for (uint done = 1; done < lanes; done *= lanes / done == 32 ? 32 : 16) {
        uint count = lanes / done == 32 ? 32 : min(16, lanes / done), apart = done * gap;
        uint room = rounds++ % 2 * GROUP, first = room + LOCAL / (count * apart) * count * apart + LOCAL % apart;
        pieces[room + LOCAL] = piece;
        barrier();
        // Four running results do not wait for each other. Left undefined at first, they make NVIDIA's
        // compiler drop some of a maximum's values.
        vec4 four = vec4(piece);
        [[unroll]] for (uint i = 0; i < count; ++i) {
            float next = pieces[first + i * apart];
            four = vec4(i < 4 ? next : combine(is_maximum, four.w, next), four.xyz);
        }
        piece = combine(is_maximum, four.x, four.y);
        piece = count < 4 ? piece : combine(is_maximum, piece, combine(is_maximum, four.z, four.w));
    }
    return piece;
}
