"""PyMC's less plain models, restated as plain ones; and checks of the data that PyMC omits."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.data import MinibatchOp
from pymc.distributions import transforms
from pymc.pytensorf import convert_observed_data
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.type import RandomType

from bayescoin.compile import graphs
from bayescoin.data import tables
from bayescoin.errors import InputError


@contextmanager
def counts_checked() -> Iterator[None]:
    """PyMC rounds 2.9 down where a distribution needs a count, and keeps no trace of it."""
    owner, unchecked = threading.get_ident(), pm.Model.make_obs_var

    def checked(model: Any, rv: Any, data: Any, *args: Any, **options: Any) -> Any:
        if threading.get_ident() == owner and "float" not in rv.dtype:
            values = convert_observed_data(data)
            values = graphs.evaluate([values])[0] if isinstance(values, pt.Variable) else values
            index = data.index if isinstance(data, pd.Series) else None
            column = pd.Series(np.ma.filled(values, 0).ravel().astype(float), index, name=rv.name)
            remedy = "Correct it, or use a continuous distribution."
            tables.refuse(column, column % 1 != 0, "is not a count (a whole number)", remedy)
        return unchecked(model, rv, data, *args, **options)

    with graphs.configured():
        pm.Model.make_obs_var = checked
        try:
            yield
        finally:
            pm.Model.make_obs_var = unchecked


def require_all_rows(model: Any) -> None:
    values = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    above = ancestors([*model.observed_RVs, *values, *model.potentials])
    if any(isinstance(x.owner_op, MinibatchOp) for x in above):
        raise InputError(
            "pm.Minibatch is for variational inference: its likelihood is another at each step."
            " Give the model all its rows, with no Minibatch and no total_size."
        )


def _is_labelled(x: Any) -> bool:
    return hasattr(x.type, "dims")


@graphs.building()
def without_dims(model: Any) -> Any:
    """The model on plain tensors, if it has variables of `pymc.dims`."""
    named = [*model.basic_RVs, *model.deterministics, *model.potentials]
    every = [*named, *(model.rvs_to_values[rv] for rv in model.observed_RVs)]
    if not any(map(_is_labelled, ancestors(every))):
        return model
    lowered = rewrite_graph(
        [x.values if _is_labelled(x) else x for x in every], ["lower_xtensor"], clone=True
    )
    leaves, new = dict[Any, Any](), pm.Model(coords=model.coords, model=None)
    for x in ancestors(lowered):
        if x.owner and isinstance(x.type, RandomType) and not x.owner.inputs[0].owner:
            leaves |= (
                {x: pytensor.shared(np.random.default_rng())} if len(x.owner.inputs) == 1 else {}
            )
        elif x.owner and _is_labelled(leaf := x.owner.inputs[0]) and not leaf.owner:
            shared = isinstance(leaf, SharedVariable)
            leaves[x] = _data(new, leaf) if shared else pt.constant(leaf.data)
    lowered = graphs.rebuild(lowered, leaves)
    values = dict(zip(model.observed_RVs, lowered[len(named) :], strict=True))
    for old, x in zip(named, lowered, strict=False):
        dims = model.named_vars_to_dims.get(old.name)
        if old not in model.basic_RVs:
            (pm.Potential if old in model.potentials else pm.Deterministic)(old.name, x, new, dims)
            continue
        order = np.arange(x.ndim)
        while isinstance(x.owner.op, DimShuffle):  # its dimensions were asked for in another order
            order, x = np.argsort(x.owner.op.new_order)[order], x.owner.inputs[0]
        options = {"dims": dims and tuple(dims[k] for k in order)}
        if old in values:
            options["observed"] = values[old].transpose(*order)
        else:
            options |= _kept(model, old, order)
        new.register_rv(x, old.name, **options)
    return new


def _data(model: Any, leaf: Any) -> Any:
    if leaf.name not in model.named_vars:
        model.register_data_var(pytensor.shared(leaf.get_value(), leaf.name or leaf.auto_name))
    return model[leaf.name or leaf.auto_name]


def _kept(model: Any, rv: Any, order: np.ndarray) -> dict[str, Any]:
    """A free variable's start, and its transform unless that is the distribution's own."""
    start, transform = model.rvs_to_initial_values[rv], model.rvs_to_transforms[rv]
    kept = {"initval": start.transpose(order) if isinstance(start, np.ndarray) else start}
    if transform is None or not type(transform).__module__.startswith("pymc.dims"):
        return kept | {"default_transform": transform}
    if transform.name == "interval" and not (transform.lower.ndim or transform.upper.ndim):
        ends = (x.data.item() for x in (transform.lower, transform.upper))
        return kept | {
            "default_transform": transforms.Interval(*(x if np.isfinite(x) else None for x in ends))
        }
    plain = transform.name in ("log", "logodds", "circular")
    return kept | ({"default_transform": getattr(transforms, transform.name)} if plain else {})
