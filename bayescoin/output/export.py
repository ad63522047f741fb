"""Results for other programs: JSON, CSV and Parquet."""

import json
import math
import os
from pathlib import Path
from typing import Any

import pandas as pd

from bayescoin.errors import InputError
from bayescoin.output.atomic import replacing
from bayescoin.output.view import View

TABLE_SUFFIXES = (".csv", ".parquet")


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity: they become null, and the status says why."""
    if isinstance(value, dict):
        return {key: _strict(x) for key, x in value.items()}
    if isinstance(value, list):
        return [_strict(x) for x in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def fit_as_json(view: View) -> str:
    heading, settings = view.heading, view.settings
    estimates = {"mle": view.mle, "map": view.map}
    document = {
        "model": heading.title,
        "priors": dict(heading.priors),
        "rows": heading.rows,
        "rows_dropped": heading.dropped,
        "parameters": view.table.to_dict("index"),
        **{
            name: {"status": x.status, "reason": x.reason, "log_density": x.log_density}
            for name, x in estimates.items()
        },
        "findings": [finding._asdict() for finding in view.findings],
        "seed": int(settings.seed),
        "draws": settings.draws,
        "chains": settings.chains,
    }
    return json.dumps(_strict(document), indent=2)


def groups_as_json(table: pd.DataFrame) -> str:
    groups: dict[str, dict[str, Any]] = {}
    for (*key, label), row in zip(table.index, table.to_dict("records"), strict=True):
        about = {
            name: row.pop(name) for name in ("n", "mle_status", "map_status", "findings", "error")
        }
        about["findings"] = about["findings"].split(", ") if about["findings"] else []
        groups.setdefault(", ".join(map(str, key)), about | {"parameters": {}})["parameters"][
            label
        ] = row
    return json.dumps(_strict({"by": list(table.index.names[:-1]), "groups": groups}), indent=2)


def check_table_path(path: str | os.PathLike) -> None:
    if Path(path).suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"--output writes .csv or .parquet, not {os.fspath(path)!r}.")


def _as_text(values: pd.Series) -> pd.Series:
    """With an apostrophe before whatever a spreadsheet would run, or turn into a number or date."""
    active = values.str.contains(
        r"^\s*[=+\-@]|^[\t\r]|^(?:0\d+|\d{16,}|\d+[eE]\d+|\d+[-/]\d+)$", na=False
    )
    return values.mask(active, "'" + values)


def write_table(table: pd.DataFrame, path: str | os.PathLike) -> None:
    taken = {*table.columns, "parameter"}
    names = [f"{name}_group" if name in taken else name for name in table.index.names[:-1]]
    flat = table.rename_axis([*names, "parameter"]).reset_index()
    with replacing(path) as draft:
        if draft.suffix.lower() == ".parquet":
            flat.to_parquet(draft, index=False)
        else:
            texts = {
                name: _as_text(x.astype("str"))
                for name, x in flat.items()
                if not pd.api.types.is_numeric_dtype(x)
            }
            header = _as_text(flat.columns.to_series()).tolist()
            flat.assign(**texts).to_csv(draft, index=False, header=header, encoding="utf-8-sig")
