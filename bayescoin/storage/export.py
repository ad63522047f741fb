"""Results for other programs: JSON, CSV and Parquet."""

import json
import math
import os
from typing import Any

import pandas as pd

from bayescoin.analysis.result import Result
from bayescoin.storage.atomic import replacing


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity: they become null, and the status says why."""
    if isinstance(value, dict):
        return {key: _strict(x) for key, x in value.items()}
    if isinstance(value, list):
        return [_strict(x) for x in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def fit_as_json(fit: Result, contrast: pd.DataFrame | None) -> str:
    heading, settings = fit.heading, fit.settings
    document = {"model": heading.title, "priors": dict(heading.priors), "rows": heading.rows}
    document |= {"rows_dropped": heading.dropped, "parameters": fit.table.to_dict("index")}
    for name, x in (("mle", fit.mle), ("map", fit.map)):
        document[name] = {"status": x.status, "reason": x.reason, "log_density": x.log_density}
    if contrast is not None:
        document["contrast"] = contrast.rename(index=str).to_dict("index")
    document["findings"] = [finding._asdict() for finding in fit.findings]
    document |= {"seed": int(settings.seed), "draws": settings.draws, "chains": settings.chains}
    return json.dumps(_strict(document), indent=2)


def groups_as_json(table: pd.DataFrame) -> str:
    groups: dict[str, dict[str, Any]] = {}
    for (*key, label), row in zip(table.index, table.to_dict("records"), strict=True):
        about = {k: row.pop(k) for k in ("n", "mle_status", "map_status", "findings", "error")}
        about["findings"] = about["findings"].split(", ") if about["findings"] else []
        group = groups.setdefault(", ".join(map(str, key)), about | {"parameters": {}})
        group["parameters"][label] = row
    return json.dumps(_strict({"by": list(table.index.names[:-1]), "groups": groups}), indent=2)


def _as_text(values: pd.Series) -> pd.Series:
    """With an apostrophe before whatever a spreadsheet would run, or turn into a number or date."""
    active = r"^\s*[=+\-@]|^[\t\r]|^(?:0\d+|\d{16,}|\d+[eE]\d+|\d+[-/]\d+)$"
    return values.mask(values.str.contains(active, na=False), "'" + values)


def write_table(table: pd.DataFrame, path: str | os.PathLike) -> None:
    taken = {*table.columns, "parameter"}
    names = [f"{name}_group" if name in taken else name for name in table.index.names[:-1]]
    flat = table.rename_axis([*names, "parameter"]).reset_index()
    with replacing(path) as draft:
        if draft.suffix.lower() == ".parquet":
            flat.to_parquet(draft, index=False)
        else:
            words = [name for name, x in flat.items() if not pd.api.types.is_numeric_dtype(x)]
            flat[words] = flat[words].astype("str").apply(_as_text)
            header = _as_text(flat.columns.to_series())
            flat.to_csv(draft, index=False, header=header.tolist(), encoding="utf-8-sig")
