"""A binomial's links, as the log-odds that they give: those keep their digits in both tails."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

SATURATED = 30.0  # beyond it, a chance is 1 or its own odds to the last digit


def probit(eta: Any) -> Any:
    side = pt.switch(eta < 0, -1.0, 1.0)
    log_tail = pt.log(pt.erfcx(side * eta / np.sqrt(2)) / 2) - pt.sqr(eta) / 2
    return side * (pt.log1p(-pt.exp(log_tail)) - log_tail)


def cloglog(eta: Any) -> Any:
    hazard = pt.exp(pt.clip(eta, -SATURATED, SATURATED))
    return pt.switch(eta < -SATURATED, eta, pt.log1mexp(-hazard) + hazard)


LOG_ODDS = {"logit": lambda eta: eta, "probit": probit, "cloglog": cloglog}
