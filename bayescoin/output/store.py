"""The netCDF file: ArviZ's groups, and one group of our own that holds arrays and JSON."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayescoin.errors import InputError
from bayescoin.output.atomic import replacing

FORMAT, GROUP = 2, "bayescoin"


def _digest(groups: dict[str, xr.Dataset]) -> str:
    """HDF5 does not notice a changed number, so the numbers carry a checksum."""
    digest = hashlib.sha256()
    for group in sorted(groups):
        for name in sorted(groups[group].data_vars):
            digest.update(f"{group}/{name}".encode())
            digest.update(
                np.ascontiguousarray(groups[group][name].to_numpy(), dtype="<f8").data
                if name != "record" and name != "table"
                else groups[group][name].to_numpy().tobytes()
            )
    return digest.hexdigest()


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else list(value)


def write(
    path: str | os.PathLike,
    idata: xr.DataTree | None,
    record: dict[str, Any],
    arrays: dict[str, np.ndarray],
) -> None:
    arrays = arrays | {
        "record": np.frombuffer(json.dumps(record, default=_plain).encode(), np.uint8)
    }
    groups = {name: node.to_dataset() for name, node in idata.children.items()} if idata else {}
    groups[GROUP] = xr.Dataset(
        {name: ([f"{name}_{k}" for k in range(x.ndim)], x) for name, x in arrays.items()}
    )
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {"bayescoin_format": FORMAT, "bayescoin_sha256": _digest(groups)}
    with replacing(path) as draft:
        tree.to_netcdf(draft, engine="h5netcdf")


def _from_version_1(
    groups: dict[str, xr.Dataset], record: dict[str, Any], arrays: dict[str, np.ndarray]
) -> None:
    """It anchored only the intercept's prior, and had nutpie's name for one statistic."""
    for x in record.get("problem", {}).get("defaults", []):
        if means := x.pop("anchor"):
            anchor = arrays[f"anchor_{x['name']}"] = np.zeros((len(means), len(means)))
            anchor[0, 1:] = means[1:]
    if "maxdepth_reached" in groups.get("sample_stats", ()):
        stats = groups["sample_stats"]
        groups["sample_stats"] = stats.rename(maxdepth_reached="reached_max_treedepth")


def read(
    path: str | os.PathLike,
) -> tuple[xr.DataTree | None, dict[str, Any], dict[str, np.ndarray]]:
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file {os.fspath(path)!r}.")
    try:
        with xr.open_datatree(file, engine="h5netcdf") as lazy:
            version = lazy.attrs.get("bayescoin_format")
            tree = lazy.load() if version in range(1, FORMAT + 1) else lazy
    except Exception as error:
        raise InputError(
            f"{file.name} is damaged, or is not a netCDF file ({type(error).__name__})."
        ) from None
    if version is None:
        raise InputError(f"{file.name} was not saved by bayescoin. Open it with arviz.from_netcdf.")
    if version not in range(1, FORMAT + 1):
        raise InputError(
            f"{file.name} has format version {version}, and this bayescoin reads up to {FORMAT}."
            " Upgrade bayescoin."
        )
    groups = {name: node.to_dataset() for name, node in tree.children.items()}
    if GROUP not in groups or tree.attrs.get("bayescoin_sha256") != _digest(groups):
        raise InputError(
            f"{file.name} is damaged: its contents do not match their checksum. Fit and save again."
        )
    arrays = {name: x.to_numpy() for name, x in groups.pop(GROUP).data_vars.items()}
    record = json.loads(arrays.pop("record").tobytes())
    if version == 1:
        _from_version_1(groups, record, arrays)
    return (xr.DataTree.from_dict(groups) if groups else None), record, arrays
