"""What the subcommands do: build the model, read the file, fit, print and write."""

import contextlib
import os
import runpy
import shutil
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bayescoin
from bayescoin.errors import BayescoinWarning, InputError, inert
from bayescoin.output.atomic import check_writable
from bayescoin.startup import library

PARQUET, BOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
STANDARD_INPUT = 0


@dataclass(frozen=True)
class Options:
    prior: list[str] | None
    seed: int | None
    draws: int
    chains: int
    as_json: bool
    report: Path | None
    save: Path | None
    by: list[str] | None
    output: Path | None
    separator: str | None
    skip: int | None
    decimal: str | None
    encoding: str | None
    sheet: str | None


def _pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    """NAME=VALUE, where both a term's name and a distribution's arguments may hold an = too."""
    pairs = {}
    for text in texts or []:
        depth = [
            text[:at].count("(")
            + text[:at].count("[")
            - text[:at].count(")")
            - text[:at].count("]")
            for at in range(len(text))
        ]
        at = next((at for at, letter in enumerate(text) if letter == "=" and not depth[at]), 0)
        if not at:
            raise InputError(
                f"{option} takes NAME=VALUE, as in --prior 'theta=Beta(2, 2)', not {text!r}."
            )
        pairs[text[:at].strip()] = text[at + 1 :].strip()
    return pairs


def _own(script: Path, latent: list[str] | None, potentials: list[str] | None) -> Any:
    if not script.is_file():
        raise InputError(f"There is no file {str(script)!r}.")

    def guarded(work: Any, *args: Any) -> Any:
        try:
            return work(*args)
        except (InputError, KeyError):
            raise
        except Exception as error:
            raise InputError(f"{script.name} raised {type(error).__name__}: {error}") from None

    sys.path.insert(0, str(script.resolve().parent))
    declare = guarded(runpy.run_path, str(script)).get("model")
    if declare is None:
        raise InputError(
            f"{script.name} must define a function model(data) that returns a pm.Model."
        )

    def model(data: Any) -> Any:
        return guarded(declare, data)

    ready = hasattr(declare, "free_RVs")
    return bayescoin.from_pymc(
        declare if ready else model, latent=latent, potentials=_pairs("--potential", potentials)
    )


def _same(one: Path | int, other: Path) -> bool:
    """Whether two names, or standard input and a name, are one file."""
    try:
        return os.path.samestat(os.stat(one), os.stat(other))
    except OSError:
        return isinstance(one, Path) and one.resolve() == other


def _check_paths(sources: list[Any], targets: list[Path | None]) -> None:
    """Before any work, so that a slip costs neither the wait nor a file."""
    seen = [STANDARD_INPUT if x == "-" else Path(x) for x in sources if isinstance(x, str | Path)]
    for target in filter(None, targets):
        path = check_writable(target)
        if any(_same(other, path) for other in seen):
            raise InputError(
                f"{str(target)!r} is already read or written by this command. Choose another name."
            )
        seen.append(path)


def _on_disk(source: str, stack: contextlib.ExitStack) -> Path:
    """The file, or a copy of a pipe, which cannot be read twice."""
    if source != "-" and not Path(source).is_fifo():
        return Path(source)
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    target = folder / ("standard input" if source == "-" else Path(source).name)
    with (
        sys.stdin.buffer if source == "-" else open(source, "rb") as pipe,
        target.open("wb") as out,
    ):
        shutil.copyfileobj(pipe, out)
    return target


def _data(model: Any, path: Path, options: Options) -> Any:
    from bayescoin.inputs import cells, files

    by, suffix = options.by or [], path.suffix.lower()
    kind = files.Parquet if suffix in PARQUET else cells.Workbook if suffix in BOOKS else cells.Text
    separator = "\t" if options.separator in ("tab", "\\t") else options.separator
    how = files.Reading(separator, options.skip, options.decimal, options.encoding, options.sheet)
    file: files.File = kind(path, [*model.named_columns, *by], [*by, *model.label_columns], how)
    if by:
        return file
    file = file[model.settled(file).columns(file.columns)]
    return file if model.piecewise and file.large else file.compute()


def run(name: str, arguments: dict[str, Any], source: Any, options: Options) -> None:
    export = library("bayescoin.output.export")
    _check_paths([source, arguments.get("script")], [options.report, options.save, options.output])
    if options.output:
        export.check_table_path(options.output)
    if options.by and not isinstance(source, str):
        raise InputError("--by needs a file whose column names the groups.")
    if options.by and (options.report or options.save):
        raise InputError(
            "--by gives one table, not a fit to report or save. Write it with --output."
        )
    if name == "from_pymc" and options.prior:
        raise InputError("Your own model's priors are in its script, so --prior does not apply.")
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))  # a user's script may print
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", BayescoinWarning)  # the findings say the same
        priors = {"priors": _pairs("--prior", options.prior)}
        model = (
            _own(**arguments)
            if name == "from_pymc"
            else getattr(bayescoin, name)(**arguments, **priors)
        )
        data = _data(model, _on_disk(source, stack), options) if isinstance(source, str) else source
        sampling = {"draws": options.draws, "chains": options.chains, "seed": options.seed}
        if options.by:
            table = model.fit_groups(data, options.by, **sampling)
            text = export.groups_as_json(table) if options.as_json else _groups_as_text(table)
        else:
            fit = model.fit(data, **sampling)
            table, text = (
                fit.compare(),
                export.fit_as_json(fit._view()) if options.as_json else repr(fit),
            )
            if options.save:
                fit.save(options.save)
            if options.report:
                fit.report(options.report)
        if options.output:
            export.write_table(table, options.output)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    print(text)


def _groups_as_text(table: Any, most: int = 60) -> str:
    columns = (
        ["n", "mle", "map", "mean", "lower", "upper"]
        if table["mean"].notna().any()
        else ["n", "mle", "mle_se", "map"]
    )
    lines = [
        table[columns]
        .iloc[:most]
        .rename(index=inert)
        .to_string(float_format="{:.5g}".format, na_rep="-")
    ]
    if len(table) > most:
        lines.append(f"and {len(table) - most:,} more rows: write them all with --output")
    notes = table["error"].fillna(table["findings"]).droplevel(-1)
    notes = notes[(notes != "") & ~notes.index.duplicated()]
    lines += [inert(f"* {group}: {note}") for group, note in notes.iloc[:20].items()]
    return "\n".join(
        lines + [f"* and {len(notes) - 20:,} more groups with findings"] * (len(notes) > 20)
    )


def report(saved: Path, output: Path) -> None:
    _check_paths([saved], [output])
    bayescoin.load(saved).report(output)
    print(output)
