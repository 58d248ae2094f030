// Sums across a workgroup of GROUP invocations. The order is fixed, so results repeat bit for bit.
// Every invocation of the workgroup must make each call.

layout(local_size_x = GROUP) in;

shared vec4 sum_scratch[GROUP];

#ifdef SUBGROUPS
// Only this numbering is certain to put neighbours in one subgroup.
#define INVOCATION (gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID)
#else
#define INVOCATION gl_LocalInvocationIndex
#endif

// Each of the first `lanes` invocations gets the sum over those with its `INVOCATION % lanes`.
// `lanes` is a power of two.
vec4 sum_by_lane(vec4 value, uint lanes) {
#ifdef SUBGROUPS
    [[unroll]] for (uint distance = 1; distance < SUBGROUP_SIZE; distance *= 2) {
        if (distance >= lanes) {
            value += subgroupShuffleXor(value, distance);
        }
    }
    if (gl_SubgroupInvocationID < lanes) {
        sum_scratch[INVOCATION] = value;
    }
    barrier();
    if (INVOCATION < lanes) {
        uint apart = max(lanes, SUBGROUP_SIZE);
        [[unroll]] for (uint first = apart; first < GROUP; first += apart) {
            value += sum_scratch[first + INVOCATION];
        }
    }
    barrier();
#else
    for (uint distance = GROUP / 2; distance >= lanes; distance /= 2) {
        sum_scratch[INVOCATION] = value;
        barrier();
        if (INVOCATION < distance) {
            value += sum_scratch[INVOCATION + distance];
        }
        barrier();
    }
#endif
    return value;
}

// Every invocation gets the sum over all of them.
float sum_group(float value) {
    sum_scratch[INVOCATION] = sum_by_lane(vec4(value, 0, 0, 0), 1);
    barrier();
    float sum = sum_scratch[0].x;
    barrier();
    return sum;
}
