"""Logistic regression."""

from bayescoin.models.regression import Regression


class LogisticRegression(Regression):
    """The log-odds of an outcome. The MLE minimises cross-entropy; Normal priors are L2."""

    only = "binomial"
