// The cross-entropy of one row, in forms that keep a tiny loss and its gradient accurate.

// Returns (the loss's derivative by the score, the loss) for two classes.
vec2 binary_loss(float score, float label) {
    float sign_ = 1.0 - 2.0 * label, against = sign_ * score, small = exp(-abs(against));
    float wrong = (against > 0.0 ? 1.0 : small) / (1.0 + small);
    return vec2(sign_ * wrong, max(against, 0.0) + log1p(small));
}

// `own` is the true class's score less the highest, and `others` the sum of the other classes'
// exponentials on that scale.
float softmax_loss(float own, float others) {
    return log1p(max(others + (exp(own) - 1.0), 0.0)) - own;
}
