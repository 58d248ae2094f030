"""The plans that train a logistic regression and predict with it."""
