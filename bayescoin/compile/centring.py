"""A normal latent as mu + sigma × z, which stays well behaved as sigma goes to zero."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import NormalRV


class NonCentred(Transform):
    name, ndim_supp = "noncentred", 0

    def moments(self, *inputs: Variable) -> tuple[Any, Any]:
        """The shift and the scale that z is taken through."""
        return inputs[-2], inputs[-1]

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        shift, scale = self.moments(*inputs)
        return (value - shift) / scale

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        shift, scale = self.moments(*inputs)
        return shift + scale * value

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        return pt.second(value, pt.log(self.moments(*inputs)[1]))


class Switched(NonCentred):
    """The same, unless a number among the model's data says to leave the latent centred.

    The sampler does that where the data all but fix it. Nothing is compiled again.
    """

    def __init__(self, name: str) -> None:
        self.centred = pytensor.shared(np.float64(0), f"{name} is centred")

    def moments(self, *inputs: Variable) -> tuple[Any, Any]:
        return (1 - self.centred) * inputs[-2], pt.switch(self.centred, 1.0, inputs[-1])

    def logp(self, value: Variable, *inputs: Variable) -> Variable:
        """Of z, and so with the Jacobian."""
        mean, sd = self.centred * inputs[-2], pt.switch(self.centred, inputs[-1], 1.0)
        logp = -(pt.sqr((value - mean) / sd) + np.log(2 * np.pi)) / 2 - pt.log(sd)
        return pt.switch(inputs[-1] < 0, -np.inf, logp)


def is_scaled_normal(rv: Variable, model: Any) -> bool:
    """Whether it is normal, with an sd that depends on other variables."""
    plain = isinstance(model.rvs_to_transforms[rv], NonCentred | None)
    if not (plain and isinstance(rv.owner.op, NormalRV)):
        return False
    return not set(model.free_RVs).isdisjoint(ancestors(rv.owner.inputs[-1:]))
