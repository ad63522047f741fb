"""What the pooled models share: rows in groups, each group with a latent `theta`.

Each declares the full hierarchy, and also its marginal, in which `theta` is integrated out exactly.
The engine works on the marginal, which has no funnel, and `theta` comes from its conditional.
"""

import numpy as np
import pandas as pd

from bayescoin.model import Arrays, Block, Encoding, Model


def totals(arrays: Arrays, groups: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each group's successes and trials; or its values' sum and count, weighted by precision."""
    weights = arrays["trials"] if "trials" in arrays else arrays["se"] ** -2
    values = arrays["y"] if "trials" in arrays else arrays["y"] * weights
    index = arrays["index"]
    return np.bincount(index, values, groups), np.bincount(index, weights, groups)


class Pooled(Model):
    compared = "theta"

    def latent(self, encoding: Encoding) -> Block:
        return Block("theta", {"group": encoding.levels["group"]})

    def details(self, table: pd.DataFrame, encoding: Encoding, mode: Arrays) -> dict:
        """Each group's estimate from its own rows alone."""
        labels, y = self.latent(encoding).labels, self.response(table, encoding)
        total, weight = totals(self.inputs(table, encoding) | {"y": y}, len(labels))
        return {"raw": pd.Series(total / np.where(weight > 0, weight, np.nan), labels, name="raw")}
