// When plain gradient descent stops.

// The state once a pass has measured `loss` at TRIAL. Unless it has DIVERGED, TRIAL is good.
State after_pass(State now, Settings given, float loss) {
    // The gradient is bounded, so too high a rate seldom overflows: it leaves the loss worse than
    // it was at the start, and worse than guessing.
    now.ceiling = now.passes == 0 ? 1.01 * max(loss, log(float(given.classes))) : now.ceiling;
    bool last = now.passes >= given.iterations;
    bool diverged = !is_finite(loss) || (last && loss > now.ceiling);
    now.status = diverged ? DIVERGED : last ? EXHAUSTED : RUNNING;
    now.loss = loss;
    now.passes += 1;
    return now;
}
