"""The netCDF file: ArviZ's groups, and one group of our own that holds arrays and JSON."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayescoin.errors import InputError
from bayescoin.problem.hooks import Arrays
from bayescoin.storage.atomic import replacing

FORMAT, GROUP = 4, "bayescoin"
SEAL = b"bayescoin sha256"  # then that of all the bytes before it. HDF5 reads no further than those


def _digest(groups: dict[str, xr.Dataset]) -> str:
    """HDF5 does not notice a changed byte, so every name, label, number and attribute is summed."""
    digest = hashlib.sha256()
    for group, data in sorted(groups.items()):
        digest.update(json.dumps([group, data.attrs], default=_plain, sort_keys=True).encode())
        for name, x in sorted(data.variables.items()):
            values, text = x.to_numpy(), x.dtype.kind in "OUT"
            values = values.astype("M8[ns]") if x.dtype.kind == "M" else values
            layout = [name, name in data.coords, x.dims, x.shape, "" if text else values.dtype.str]
            digest.update(json.dumps([*layout, x.attrs, text and values], default=_plain).encode())
            digest.update(b"" if text else values.tobytes())
    return digest.hexdigest()


def _digest_of_version_1(groups: dict[str, xr.Dataset]) -> str:
    digest = hashlib.sha256()
    for group, data in sorted(groups.items()):
        for name, x in sorted(data.data_vars.items()):
            values = x.to_numpy() if name in ("record", "table") else x.to_numpy().astype("<f8")
            digest.update(f"{group}/{name}".encode() + values.tobytes())
    return digest.hexdigest()


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else list(value)


def write(path: str | os.PathLike, idata: Any, record: dict[str, Any], arrays: Arrays) -> None:
    text = json.dumps(record, default=_plain).encode()
    arrays = arrays | {"record": np.frombuffer(text, np.uint8)}
    groups = {name: node.to_dataset() for name, node in idata.children.items()} if idata else {}
    own = {name: ([f"{name}_{k}" for k in range(x.ndim)], x) for name, x in arrays.items()}
    groups[GROUP] = xr.Dataset(own)
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {"bayescoin_format": FORMAT, "bayescoin_sha256": _digest(groups)}
    try:  # in memory, because HDF5 takes the process with it when a write fails
        content = tree.to_netcdf(engine="h5netcdf")
    except ValueError as error:
        raise InputError(f"A name or a label cannot be saved in netCDF: {error}.") from None
    with replacing(path) as draft:
        draft.write_bytes(b"".join([content, SEAL, hashlib.sha256(content).digest()]))


def _from_version_1(groups: dict[str, xr.Dataset], record: dict[str, Any], arrays: Arrays) -> None:
    """It anchored only the intercept's prior, and had nutpie's name for one statistic."""
    record.get("problem", {})["version"] = 1
    for x in record.get("problem", {}).get("defaults", []):
        if means := x.pop("anchor"):
            anchor = arrays[f"anchor_{x['name']}"] = np.zeros((len(means), len(means)))
            anchor[0, 1:] = means[1:]
    if "maxdepth_reached" in groups.get("sample_stats", ()):
        stats = groups["sample_stats"]
        groups["sample_stats"] = stats.rename(maxdepth_reached="reached_max_treedepth")


def _seal_is_broken(file: Path) -> bool:
    """Looked at first, because HDF5 can hang on a changed byte. A file rewritten has no seal."""
    content, end = memoryview(file.read_bytes()), -len(SEAL) - 32
    return content[end:-32] == SEAL and hashlib.sha256(content[:end]).digest() != content[-32:]


def _labels_agree(groups: dict[str, xr.Dataset], record: dict[str, Any]) -> bool:
    """Version 1's checksum left out the coordinates, but covered a built-in model's copy."""
    posterior, defaults = groups.get("posterior"), record.get("problem", {}).get("defaults", [])
    return posterior is None or all(
        dim in posterior.coords and list(map(str, posterior[dim].values)) == list(map(str, labels))
        for x in defaults
        for dim, labels in x["coords"].items()
    )


def read(path: str | os.PathLike) -> tuple[xr.DataTree | None, dict[str, Any], Arrays]:
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file {os.fspath(path)!r}.")
    damaged = InputError(f"{file.name} is damaged: its contents do not match their checksum.")
    if _seal_is_broken(file):
        raise damaged
    try:
        with xr.open_datatree(file, engine="h5netcdf") as lazy:
            version = lazy.attrs.get("bayescoin_format")
            tree = lazy.load() if version in range(1, FORMAT + 1) else lazy
    except Exception as error:
        kind = type(error).__name__
        raise InputError(f"{file.name} is damaged, or is not a netCDF file ({kind}).") from None
    if version is None:
        raise InputError(f"{file.name} was not saved by bayescoin. Open it with arviz.from_netcdf.")
    if version not in range(1, FORMAT + 1):
        newest = f"this bayescoin reads up to {FORMAT}. Upgrade bayescoin"
        raise InputError(f"{file.name} has format version {version}, and {newest}.")
    groups = {name: node.to_dataset() for name, node in tree.children.items()}
    try:
        digest = (_digest_of_version_1 if version == 1 else _digest)(groups)
    except TypeError, ValueError:
        raise damaged from None
    if GROUP not in groups or str(tree.attrs.get("bayescoin_sha256")) != digest:
        raise damaged
    arrays = {name: x.to_numpy() for name, x in groups.pop(GROUP).data_vars.items()}
    record = json.loads(arrays.pop("record").tobytes())
    if version == 1:
        _from_version_1(groups, record, arrays)
        if not _labels_agree(groups, record):
            raise damaged
    return (xr.DataTree.from_dict(groups) if groups else None), record, arrays
