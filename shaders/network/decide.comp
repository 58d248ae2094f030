// Closes a batch: checks that its loss and gradient are finite, sets the rate and the clipping,
// ends the epoch or the run if it is time, and tells update.comp what to do.
//
// It reads two floats of the arena and changes only the control buffer. One invocation does it all.
#version 450
#extension GL_GOOGLE_include_directive : require

#define CONTROL_ACCESS
#include "../common/math.glsl"
#include "arena.glsl"
#include "control.glsl"

layout(push_constant) uniform Push { uint validating, batch, batch_loss, squared_norm; };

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
    if (LOCAL != 0) {
        return;
    }
    action = NONE;
    if (phase != validating) {
        return;
    }
    float mean = arena[batch_loss];
    if (!is_finite(mean) || (validating == 0 && !is_finite(arena[squared_norm]))) {
        loss = mean;
        phase = DIVERGED;
        action = ROLL_BACK;
        return;
    }
    uint count = phase_rows(validating), live = min(batch, count - cursor);
    if (validating == 0) {
        loss = mean;
        epoch_rows = count;
        step_rate = scheduled_rate();
        gradient_scale = clip == 0.0 ? 1.0 : min(1.0, clip / (sqrt(arena[squared_norm]) + 1e-6));
        first_mass += first_gain * (1.0 - first_mass);
        second_mass += second_gain * (1.0 - second_mass);
        steps += 1;
        action = STEP;
    }
    loss_sum += mean * (float(live) / float(count));
    cursor += live;
    if (cursor < count) {
        return;
    }
    history[epoch % HISTORY * 2 + validating] = loss_sum;
    if (validating != 0) {
        waited += 1;
        if (loss_sum < best_loss) {
            best_loss = loss_sum;
            waited = 0;
            action = KEEP_BEST;
        }
    }
    cursor = 0;
    loss_sum = 0.0;
    if (validating == 0 && validation_rows != 0) {
        phase = VALIDATING;
        return;
    }
    epoch += 1;
    phase = patience != 0 && waited >= patience ? STALLED : epoch < last_epoch ? TRAINING : FINISHED;
}
