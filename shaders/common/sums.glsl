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

// The sum over all invocations with the same `INVOCATION % lanes`. `lanes` is a power of two.
vec4 sum_by_lane(vec4 value, uint lanes) {
#ifdef SUBGROUPS
    for (uint distance = lanes; distance < SUBGROUP_SIZE; distance *= 2) {
        value += subgroupShuffleXor(value, distance);
    }
    sum_scratch[INVOCATION] = value;
    barrier();
    vec4 sum = vec4(0);
    for (uint first = 0; first < GROUP; first += max(lanes, SUBGROUP_SIZE)) {
        sum += sum_scratch[first + INVOCATION % lanes];
    }
#else
    sum_scratch[INVOCATION] = value;
    barrier();
    for (uint distance = GROUP / 2; distance >= lanes; distance /= 2) {
        if (INVOCATION < distance) {
            sum_scratch[INVOCATION] += sum_scratch[INVOCATION + distance];
        }
        barrier();
    }
    vec4 sum = sum_scratch[INVOCATION % lanes];
#endif
    barrier();
    return sum;
}

float sum_group(float value) {
    return sum_by_lane(vec4(value, 0, 0, 0), 1).x;
}
