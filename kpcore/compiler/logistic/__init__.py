"""The plan that trains a logistic regression."""
