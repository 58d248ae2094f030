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
#include "arena.glsl"
#include "control.glsl"
#include "operators.glsl"
#include "team.glsl"

layout(push_constant) uniform Push {
    uint validating, batch, losses, squared_norm, parts, pitch;
    uvec2 padding;
};

float scheduled_rate(uint step, uvec3 lengths, vec3 rates) {
    uint warming = lengths.x, cosine = lengths.y, every = lengths.z, since = step - warming;
    if (step < warming) {
        return rates.x * float(step + 1) / float(warming);
    }
    if (cosine != 0) {
        float angle = 3.14159265 * min(float(since) / float(cosine), 1.0);
        return mix(rates.y, rates.x, 0.5 + 0.5 * cos(angle));
    }
    return every == 0 ? rates.x : rates.x * pow(rates.z, float(since / every));
}

void main() {
    // Every read comes before the sum's first barrier, so that all are in flight at once.
    uint count = phase_rows(validating), from = cursor, now = phase, step = steps, turn = epoch;
    uint misses = waited + validating, most_misses = patience, held_out = validation_rows, epochs = last_epoch;
    uvec3 lengths = uvec3(warmup, cosine_steps, decay_every);
    vec3 rates = vec3(rate, final_rate, decay_factor);
    vec2 masses = vec2(first_mass, second_mass), gains = vec2(first_gain, second_gain);
    float norm = arena[squared_norm], longest = clip_norm, sum = loss_sum, best = best_loss, mean = 0.0;
    for (uint part = LOCAL; part < parts; part += GROUP) {
        mean += arena[losses + part * pitch];
    }
    mean = across_team(false, mean, GROUP, 1);
    if (LOCAL != 0) {
        return;
    }
    uint live = min(batch, count - from), done = from + live;
    bool validates = held_out != 0, is_last = turn + 1 >= epochs;
    float scale = longest == 0.0 ? 1.0 : min(1.0, longest / (sqrt(norm) / float(live) + 1e-6));
    masses += gains * (1.0 - masses);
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
        step_rate = scheduled_rate(step, lengths, rates);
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
