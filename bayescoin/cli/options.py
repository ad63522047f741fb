"""The subcommands and their options. `commands` does the work, so that help is quick."""

import gc
import sys
from inspect import Parameter, Signature
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

import typer

from bayescoin.errors import InputError, inert

ABOUT = "The MLE, the MAP and the posterior of a model, side by side."
app = typer.Typer(
    help=f"{ABOUT}\n\nExample: bayescoin coin --heads 7 --flips 10",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

ARGUMENTS = {
    "file": (str, "CSV, TSV, Parquet or Excel; - for standard input."),
    "script": (Path, "A Python file, which is run. It defines model(data) -> pm.Model."),
}
# Each option's type, its help, and any spellings but its name.
OPTIONS: dict[str, tuple] = {
    "column": (str, "The column to fit; needless if there is only one."),
    "heads": (int, "The number of heads, in place of a file."),
    "flips": (int, "The number of flips, in place of a file."),
    "formula": (
        list[str],
        "Such as 'y ~ x + group'. Repeat it for another parameter: 'sigma ~ g'.",
    ),
    "sigma": (float, "The noise's sd, if it is known."),
    "trials": (str, "The column of trials, where the response counts successes."),
    "exposure": (str, "The column of exposures."),
    "link": (str, "A binomial's: logit, probit or cloglog."),
    "weights": (str, "The column of frequencies: a row counts that many times."),
    "censored": (str, "The column with 1 or right where the truth is above the value; -1 or left."),
    "faces": (str, "All faces, with commas between."),
    "family": (str, "The response's distribution. An unknown one lists them all."),
    "group": (str, "The column of groups to compare. A pooled model's default is a group a row."),
    "se": (str, "The column of standard errors."),
    "k": (int, "The number of components (2).", "--k", "-k"),
    "shared_sigma": (bool, "One sd for all components.", "--shared-sigma"),
    "latent": (list[str], "A variable to integrate out, in place of those found. Repeatable."),
    "potential": (list[str], "NAME=prior or NAME=likelihood. Repeatable."),
}
SHARED: dict[str, tuple] = {
    "prior": (list[str], "NAME=DISTRIBUTION, as in 'theta=Beta(2, 2)'. Repeatable."),
    "seed": (int, "Makes the draws repeatable."),
    "draws": (int, "Draws in each chain (1000). With --by, 0 gives point estimates only."),
    "chains": (int, "Chains of NUTS (4)."),
    "derive": (list[str], "NAME=TEXT, as in 'ratio=x / z'; or a Deterministic. Repeatable."),
    "contrast": (str, "A predictor, whose levels are compared on the response's own scale."),
    "baseline": (str, "The level that a contrast or --group compares with; by default the first."),
    "best": (str, "Whether a high or a low response is better (high)."),
    "as_json": (bool, "Print JSON and nothing else.", "--json"),
    "report": (Path, "Write an HTML report."),
    "save": (Path, "Save the fit, with its data, as netCDF."),
    "by": (list[str], "Fit each group of this column apart. Repeatable."),
    "output": (Path, "Write the table as .csv or .parquet."),
    "separator": (str, "The character between the file's cells, or 'tab'."),
    "skip": (int, "The number of lines above the file's header."),
    "decimal": (str, "The file's decimal mark, where it is ambiguous."),
    "encoding": (str, "The file's text encoding if it is not UTF-8, such as cp1252."),
    "sheet": (str, "The workbook's sheet."),
}
# Each subcommand's model and its own options, with ! after those that it needs.
COMMANDS = {
    "coin": ("Coin", "file heads flips column trials group"),
    "mean": ("GaussianMean", "file! column sigma group"),
    "regression": (
        "LinearRegression",
        "file! formula! family link trials exposure weights censored sigma",
    ),
    "logistic": ("LogisticRegression", "file! formula! link trials weights"),
    "poisson": ("PoissonRegression", "file! formula! exposure weights censored"),
    "dice": ("Dice", "file! column faces"),
    "univariate": ("Univariate", "file! family! column"),
    "pooled-coins": ("PooledCoins", "file! column! trials! group"),
    "pooled-means": ("PooledMeans", "file! column! se group"),
    "mixture": ("GaussianMixture", "file! column k shared_sigma"),
    "pymc": ("from_pymc", "script! file latent potential"),
}
HELP = {
    "coin": (
        "The chance of heads; with --group, an A/B test.",
        "visits.csv --column bought --group variant --report ab.html",
    ),
    "mean": ("The mean of normal values.", "speeds.csv --column speed"),
    "regression": (
        "Regression: linear, or of any --family, such as negative_binomial, weibull or ordinal.",
        'kidiq.csv --formula "kid_score ~ mom_iq" --report kid.html',
    ),
    "logistic": ("Logistic regression.", 'loans.csv --formula "default ~ income + region"'),
    "poisson": ("Poisson regression.", 'claims.csv --formula "claims ~ age" --exposure years'),
    "dice": ("The chance of each face.", "throws.csv --column face --faces 1,2,3,4,5,6"),
    "univariate": (
        "One column: Exponential, Laplace, Poisson, Gamma, LogNormal or StudentT.",
        "waits.csv --family Gamma --column minutes",
    ),
    "pooled-coins": (
        "Many rates, pooled.",
        "batting.csv --column hits --trials at_bats --group player",
    ),
    "pooled-means": ("Many means, pooled.", "schools.csv --column effect --se se --group school"),
    "mixture": ("A mixture of normals.", "geyser.csv --column waiting --k 2"),
    "pymc": ("Your own PyMC model.", "my_model.py data.csv"),
    "report": ("Write the report of a saved fit.", "fit.nc --output fit.html"),
}
DEFAULTS = {"draws": 1000, "chains": 4, "k": 2, "shared_sigma": False, "as_json": False}


def _help(name: str) -> str:
    about, example = HELP[name]
    return f"{about}\n\n\b\nExample:\n  bayescoin {name} {example}"


def _add_command(name: str, model: str, takes: str) -> None:
    def call(**given: Any) -> None:
        from bayescoin.cli import commands

        commands.run(model, SimpleNamespace(**{name: given.pop(name) for name in SHARED}), given)

    parameters = []
    for word in [*takes.split(), *SHARED]:
        kind, text, *spellings = (ARGUMENTS | OPTIONS | SHARED)[key := word.rstrip("!")]
        kind_of = typer.Argument if key in ARGUMENTS else typer.Option
        typed = Annotated[kind, kind_of(*spellings, help=text, show_default=False)]  # type: ignore[valid-type]
        default = DEFAULTS.get(key) if key == word else Parameter.empty
        parameters.append(Parameter(key, Parameter.KEYWORD_ONLY, default=default, annotation=typed))
    call.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {x.name: x.annotation for x in parameters}
    app.command(name, help=_help(name))(call)


for _name, _row in COMMANDS.items():
    _add_command(_name, *_row)


@app.command(help=_help("report"))
def report(
    saved: Annotated[Path, typer.Argument(help="A file from --save or Fit.save.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "--report", "-o", help="By default, the same name with .html."),
    ] = None,
    contrast: Annotated[str | None, typer.Option(help=SHARED["contrast"][1])] = None,
    baseline: Annotated[str | None, typer.Option(help=SHARED["baseline"][1])] = None,
    best: Annotated[str | None, typer.Option(help=SHARED["best"][1])] = None,
) -> None:
    from bayescoin.cli import commands

    options = SimpleNamespace(contrast=contrast, baseline=baseline, best=best)
    commands.report(saved, output or saved.with_suffix(".html"), options)


def run() -> None:
    """The installed command. The process is ours, so it seldom looks for garbage."""
    gc.set_threshold(200_000)
    try:
        main()
    finally:
        gc.freeze()  # or Python would look through every library's objects on its way out


def main() -> None:
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="bayescoin", standalone_mode=False))
    except typer.Abort as stop:
        if isinstance(stop.__cause__, EOFError):  # typer takes any for the end of a prompt
            raise stop.__cause__ from None
        sys.exit(130)
    except Exception as error:
        usage = getattr(error, "format_message", None)
        if not (usage or isinstance(error, InputError | OSError)):
            raise
        print(f"bayescoin: {inert(usage() if usage else error)}", file=sys.stderr)
        sys.exit(2)
