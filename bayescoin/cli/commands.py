"""What the subcommands do: build the model, read the file, fit, print and write."""

import contextlib
import os
import re
import runpy
import shutil
import sys
import tempfile
import warnings
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from bayescoin.errors import BayescoinWarning, InputError, check_known
from bayescoin.startup import library, public
from bayescoin.storage.atomic import check_writable

if TYPE_CHECKING:  # a slip in the options is told before anything heavy is imported
    from bayescoin.fit import Fit
    from bayescoin.model import Model

PARQUET, BOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
STANDARD_INPUT = 0
EXAMPLES = {"--prior": "theta=Beta(2, 2)", "--potential": "ridge=prior", "--derive": "gap=a - b"}


def _pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    """NAME=VALUE, where both a term's name and a distribution's arguments may hold an = too."""
    pairs = {}
    for text in texts or []:
        depths = accumulate((letter in "([") - (letter in ")]") for letter in text)
        at = next((at for at, depth in enumerate(depths) if text[at] == "=" and not depth), 0)
        if not at:
            raise InputError(
                f"{option} takes NAME=VALUE, as in {option} {EXAMPLES[option]!r}, not {text!r}."
            )
        if option == "--derive" and text[:at].strip() in pairs:
            raise InputError(f"--derive names {text[:at].strip()!r} twice.")
        pairs[text[:at].strip()] = text[at + 1 :].strip()
    return pairs


def _own(script: Path, latent: list[str] | None, potential: list[str] | None) -> Model:
    if not script.is_file():
        raise InputError(f"There is no file {str(script)!r}.")

    def guarded(work: Any, *args: Any) -> Any:
        try:
            return work(*args)
        except InputError, KeyError:
            raise
        except Exception as error:
            raise InputError(f"{script.name} raised {type(error).__name__}: {error}") from None

    sys.path.insert(0, str(script.resolve().parent))
    if (declare := guarded(runpy.run_path, str(script)).get("model")) is None:
        raise InputError(
            f"{script.name} must define a function model(data) that returns a pm.Model."
        )

    def model(data: Any) -> Any:
        return guarded(declare, data)

    source = declare if hasattr(declare, "free_RVs") else model
    return public("from_pymc")(source, latent=latent, potentials=_pairs("--potential", potential))


def _faces(text: str) -> list[Any]:
    names = [name.strip() for name in text.split(",")]
    whole = all(re.fullmatch("0|-?[1-9][0-9]*", name) for name in names)
    return list(map(int, names)) if whole else names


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
    pipe = sys.stdin.buffer if source == "-" else Path(source).open("rb")  # noqa: SIM115
    with pipe, target.open("wb") as out:
        shutil.copyfileobj(pipe, out)
    return target


def _data(model: Model, path: Path, options: SimpleNamespace) -> Any:
    from bayescoin.data import cells, files
    from bayescoin.problem.hooks import is_piecewise, needed_columns

    by, suffix, reader = options.by or [], path.suffix.lower(), model.reader
    kind = files.Parquet if suffix in PARQUET else cells.Workbook if suffix in BOOKS else cells.Text
    separator = "\t" if options.separator in ("tab", "\\t") else options.separator
    how = files.Reading(separator, options.skip, options.decimal, options.encoding, options.sheet)
    file: files.File = kind(path, reader.named + by, by + reader.grouping, how)
    if by:
        return file
    file = file[needed_columns(model.settled(file), file.columns)]
    return file if is_piecewise(model) and file.large else file.compute()


def _contrast(options: SimpleNamespace) -> dict[str, Any]:
    given = {"column": options.contrast, "baseline": options.baseline, "best": options.best}
    return {name: x for name, x in given.items() if x is not None}


def _answered(fit: Fit, options: SimpleNamespace) -> tuple[Any, str]:
    """Its table and what to print, with the files written."""
    from bayescoin.analysis.contrasts import asked
    from bayescoin.display.text import printed
    from bayescoin.fit import write_report
    from bayescoin.storage.export import fit_as_json

    if texts := options.derive:
        names = [x for x in texts if "=" not in x]
        fit = fit.derive(*names, **_pairs("--derive", [x for x in texts if "=" in x]))
    if options.save:
        fit.save(options.save)
    result, (comparison, contrast) = fit._result, asked(fit._result, _contrast(options))
    if options.report:
        write_report(result, options.report, comparison, contrast)
    text = (
        fit_as_json(result, contrast) if options.as_json else printed(result, comparison, contrast)
    )
    return fit.compare(), text


def run(name: str, options: SimpleNamespace, arguments: dict[str, Any]) -> None:
    source = arguments.pop("file")
    if name == "Coin":
        counts = {key: arguments.pop(key) for key in ("heads", "flips")}
        if list(counts.values()).count(None) != (0 if source is None else 2):
            raise InputError("Give either a file, or both --heads and --flips.")
        if source is None and arguments["group"]:
            raise InputError("--group needs a file whose column names the groups.")
        source, arguments = (counts, {}) if source is None else (source, arguments)
    if formulas := arguments.get("formula"):
        arguments["formula"] = formulas if formulas[1:] else formulas[0]
        name = "Regression" if arguments.get("family") else name
    if name == "Dice":
        arguments["faces"] = _faces(arguments["faces"]) if arguments["faces"] else None
    _check_paths([source, arguments.get("script")], [options.report, options.save, options.output])
    if options.output and options.output.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--output writes .csv or .parquet, not {str(options.output)!r}.")
    if options.by and not isinstance(source, str):
        raise InputError("--by needs a file whose column names the groups.")
    if options.by and (options.report or options.save):
        raise InputError("--by gives a table, not a fit to report or save. Write it with --output.")
    if options.by and (options.derive or _contrast(options)):
        raise InputError("--by gives a table, not a fit to derive from or contrast. See --group.")
    check_known("choice of --best", filter(None, [options.best]), ["high", "low"])
    if name == "from_pymc" and options.prior:
        raise InputError("Your own model's priors are in its script, so --prior does not apply.")
    export, printing = library("bayescoin.storage.export"), library("bayescoin.display.text")
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))  # a user's script may print
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", BayescoinWarning)  # the findings say the same
        priors = {"priors": _pairs("--prior", options.prior)}
        model = _own(**arguments) if name == "from_pymc" else public(name)(**arguments, **priors)
        data = _data(model, _on_disk(source, stack), options) if isinstance(source, str) else source
        sampling = {"draws": options.draws, "chains": options.chains, "seed": options.seed}
        if options.by:
            table = model.fit_groups(data, options.by, **sampling)
            text = export.groups_as_json(table) if options.as_json else printing.of_groups(table)
        else:
            table, text = _answered(model.fit(data, **sampling), options)
        if options.output:
            export.write_table(table, options.output)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    print(text)


def report(saved: Path, output: Path, options: SimpleNamespace) -> None:
    _check_paths([saved], [output])
    public("load")(saved).report(output, contrast=_contrast(options))
    print(output)
