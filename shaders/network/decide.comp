// Closes a batch: checks that its loss and gradient are finite, sets the rate and the clipping,
// ends the epoch or the run if it is time, and tells update.comp what to do.
//
// It changes only the control buffer. The workgroup adds up the loss, which comes in `parts`, and
// then one invocation does the rest. The loss and the gradient come as sums over the rows: divided
// by the batch any earlier, a row's gradient would vanish in float16.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#define CONTROL_ACCESS
#include "../common/math.glsl"
#include "arena.glsl"
#include "control.glsl"

layout(push_constant) uniform Push {
    uint validating, batch, losses, squared_norm, parts, pitch;
    uvec2 padding;
};

shared float pieces[GROUP];

float scheduled_rate() {
    if (steps < warmup) {
        return rate * float(steps + 1) / float(warmup);
    }
    uint since = steps - warmup;
    if (cosine_steps != 0) {
        float angle = 3.14159265 * min(float(since) / float(cosine_steps), 1.0);
        return mix(final_rate, rate, 0.5 + 0.5 * cos(angle));
    }
    return decay_every == 0 ? rate : rate * pow(decay_factor, float(since / decay_every));
}

void main() {
    // Every read comes before every write, so that all are in flight at once.
    uint count = phase_rows(validating), live = min(batch, count - cursor), done = cursor + live;
    uint now = phase, step = steps, turn = epoch, misses = waited + validating;
    bool validates = validation_rows != 0, is_last = turn + 1 >= last_epoch;
    uint most_misses = patience;
    float norm = arena[squared_norm], next_rate = scheduled_rate(), sum = loss_sum, best = best_loss;
    float scale = clip_norm == 0.0 ? 1.0 : min(1.0, clip_norm / (sqrt(norm) / float(live) + 1e-6));
    vec2 masses = vec2(first_mass, second_mass);
    masses += vec2(first_gain, second_gain) * (1.0 - masses);
    float mean = 0.0;
    for (uint part = LOCAL; part < parts; part += GROUP) {
        mean += arena[losses + part * pitch];
    }
    pieces[LOCAL] = mean;
    barrier();
    if (LOCAL != 0) {
        return;
    }
    [[unroll]] for (uint other = 1; other < GROUP; ++other) {
        mean += pieces[other];
    }
    mean /= float(live);

    action = NONE;
    if (now != validating) {
        return;
    }
    if (!is_finite(mean) || (validating == 0 && !is_finite(norm))) {
        loss = mean;
        phase = DIVERGED;
        action = ROLL_BACK;
        return;
    }
    if (validating == 0) {
        loss = mean;
        epoch_rows = count;
        step_rate = next_rate;
        gradient_scale = scale / float(live);
        first_mass = masses.x;
        second_mass = masses.y;
        steps = step + 1;
        action = STEP;
    }
    sum += mean * (float(live) / float(count));
    cursor = done < count ? done : 0;
    loss_sum = done < count ? sum : 0.0;
    if (done < count) {
        return;
    }
    history[turn % HISTORY * 2 + validating] = sum;
    if (validating == 0 && validates) {
        phase = VALIDATING;
        return;
    }
    if (validating != 0 && sum < best) {
        best_loss = sum;
        misses = 0;
        action = KEEP_BEST;
    }
    waited = misses;
    epoch = turn + 1;
    phase = most_misses != 0 && misses >= most_misses ? STALLED : is_last ? FINISHED : TRAINING;
}
