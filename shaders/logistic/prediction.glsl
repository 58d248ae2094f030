// The buffers of the prediction kernels.

// A vector of weights, and then the STRIDE feature values on which they are centred.
layout(binding = 0, std430) restrict readonly buffer Model { vec4 model[]; };

layout(binding = 1, std430) restrict readonly buffer Request {
    uint live_rows;
    uint classes;
    vec4 rows[];  // STRIDE floats each.
};

// For each row, a probability for each class and then the index of the likeliest.
const uint CLASS_SLOTS = OUTPUTS == 1 ? 2 : OUTPUTS;
layout(binding = 2, std430) restrict buffer Answers { float answers[]; };
