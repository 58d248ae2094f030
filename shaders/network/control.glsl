// The buffer that steers training. kpcore/compiler/network/control.py mirrors it.

const uint TRAINING = 0, VALIDATING = 1, FINISHED = 2, STALLED = 3, DIVERGED = 4;
const uint NONE = 0, STEP = 1, ROLL_BACK = 2, KEEP_BEST = 3;
const uint HISTORY = 1024;

layout(std430, binding = 1) CONTROL_ACCESS buffer Control {
    // Settings, which the host writes. A zero turns the feature off.
    uint rows;             // Training records. They follow the validation records, and may grow.
    uint validation_rows;
    uint split_rows;       // The validation records are drawn from among this many first records.
    uint last_epoch;
    uint patience;         // Epochs without a better validation loss before the run stalls.
    uint seed;
    uint warmup, cosine_steps, decay_every;
    float rate, final_rate, decay_factor;
    float momentum;
    float first_gain, second_gain;  // One minus each of Adam's betas, which keeps their digits.
    float epsilon;
    float penalty;         // Weight decay that joins the gradient.
    float prior;           // More of that, times the loss: so it fades as the fit gets exact.
    float shrinkage;       // Weight decay that bypasses the moments, as in AdamW.
    float clip_norm;       // The longest gradient.

    // State, which decide.comp alone changes.
    uint phase;
    uint action;           // What update.comp is to do next.
    uint steps, epoch;
    uint cursor;           // Records done in this phase.
    uint epoch_rows;       // `rows` when this epoch began.
    uint waited;
    float loss;            // Of the latest batch.
    float loss_sum, best_loss;
    float step_rate, gradient_scale;
    float first_mass, second_mass;  // Adam's bias corrections.

    float history[2 * HISTORY];  // A ring of each epoch's training and validation loss.
};

// How many records the phase goes through.
uint phase_rows(uint validating) {
    uvec3 counts = uvec3(validation_rows, rows, epoch_rows);
    return validating != 0 ? counts.x : cursor == 0 ? counts.y : counts.z;
}
