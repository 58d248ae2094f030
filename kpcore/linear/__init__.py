"""Linear models."""

from kpcore.linear.estimator import LogisticRegression

__all__ = ["LogisticRegression"]
