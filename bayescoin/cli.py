"""The subcommands and their options. `commands` does the work, so that help is quick."""

import gc
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from bayescoin.errors import InputError, inert

app = typer.Typer(
    help=(
        "The MLE, the MAP and the posterior of a model, side by side.\n\n"
        "Example: bayescoin coin --heads 7 --flips 10"
    ),
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _option(kind: Any, help: str, *names: str) -> Any:
    return Annotated[kind, typer.Option(*names, help=help, show_default=False)]


_FILE = typer.Argument(help="CSV, TSV, Parquet or Excel; - for standard input.", show_default=False)
File = Annotated[str, _FILE]
OptionalFile = Annotated[str | None, _FILE]
Column = Annotated[
    str | None, typer.Option(help="The column to fit; needless if there is only one.")
]
Response = Annotated[str, typer.Option(help="The column to fit.")]
Formula = Annotated[str, typer.Option(help="Such as 'y ~ x + group'.")]
Sigma = Annotated[float | None, typer.Option(help="The noise's sd, if it is known.")]
Trials = Annotated[
    str | None, typer.Option(help="The column of trials, where the response counts successes.")
]
Group = Annotated[
    str | None, typer.Option(help="The column of groups to pool; by default each row is one.")
]

_SHARED = {
    "prior": (
        _option(list[str] | None, "NAME=DISTRIBUTION, as in 'theta=Beta(2, 2)'. Repeatable."),
        None,
    ),
    "seed": (_option(int | None, "Makes the draws repeatable."), None),
    "draws": (
        _option(int, "Draws in each chain (1000). With --by, 0 gives point estimates only."),
        1000,
    ),
    "chains": (_option(int, "Chains of NUTS (4)."), 4),
    "as_json": (_option(bool, "Print JSON and nothing else.", "--json"), False),
    "report": (_option(Path | None, "Write an HTML report."), None),
    "save": (_option(Path | None, "Save the fit, with its data, as netCDF."), None),
    "by": (_option(list[str] | None, "Fit each group of this column apart. Repeatable."), None),
    "output": (_option(Path | None, "Write the table as .csv or .parquet."), None),
    "separator": (_option(str | None, "The character between the file's cells, or 'tab'."), None),
    "skip": (_option(int | None, "The number of lines above the file's header."), None),
    "decimal": (_option(str | None, "The file's decimal mark, where it is ambiguous."), None),
    "encoding": (
        _option(str | None, "The file's text encoding if it is not UTF-8, such as cp1252."),
        None,
    ),
    "sheet": (_option(str | None, "The workbook's sheet."), None),
}


def command(example: str) -> Callable[[Callable], Callable]:
    """Make a subcommand of a function that names a model, its arguments and its data."""

    def register(choose: Callable[..., tuple[str, dict[str, Any], Any]]) -> Callable:
        def call(**given: Any) -> None:
            from bayescoin import commands

            options = commands.Options(**{name: given.pop(name) for name in _SHARED})
            commands.run(*choose(**given), options)

        shared = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default
            )
            for name, (kind, default) in _SHARED.items()
        ]
        parameters = [*inspect.signature(choose).parameters.values(), *shared]
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {x.name: x.annotation for x in parameters}
        name = choose.__name__.replace("_", "-")
        app.command(name, help=f"{choose.__doc__}\n\n\b\nExample:\n  bayescoin {name} {example}")(
            call
        )
        return choose

    return register


@command('--heads 7 --flips 10 --prior "theta=Normal(0.5, 0.1)"')
def coin(
    file: OptionalFile = None,
    heads: Annotated[
        int | None, typer.Option(help="The number of heads, in place of a file.")
    ] = None,
    flips: Annotated[
        int | None, typer.Option(help="The number of flips, in place of a file.")
    ] = None,
    column: Column = None,
    trials: Trials = None,
) -> tuple:
    """The chance of heads."""
    if [heads, flips].count(None) != (0 if file is None else 2):
        raise InputError("Give either a file, or both --heads and --flips.")
    if file is None:
        return "Coin", {}, {"heads": heads, "flips": flips}
    return "Coin", {"column": column, "trials": trials}, file


@command("speeds.csv --column speed")
def mean(file: File, column: Column = None, sigma: Sigma = None) -> tuple:
    """The mean of normal values."""
    return "GaussianMean", {"column": column, "sigma": sigma}, file


@command('kidiq.csv --formula "kid_score ~ mom_iq + mom_hs" --report kidiq.html')
def regression(file: File, formula: Formula, sigma: Sigma = None) -> tuple:
    """Linear regression."""
    return "LinearRegression", {"formula": formula, "sigma": sigma}, file


@command('loans.csv --formula "default ~ income + region"')
def logistic(file: File, formula: Formula, trials: Trials = None) -> tuple:
    """Logistic regression."""
    return "LogisticRegression", {"formula": formula, "trials": trials}, file


@command('claims.csv --formula "claims ~ age" --exposure years')
def poisson(
    file: File,
    formula: Formula,
    exposure: Annotated[str | None, typer.Option(help="The column of exposures.")] = None,
) -> tuple:
    """Poisson regression."""
    return "PoissonRegression", {"formula": formula, "exposure": exposure}, file


@command("throws.csv --column face --faces 1,2,3,4,5,6")
def dice(
    file: File,
    column: Column = None,
    faces: Annotated[str | None, typer.Option(help="All faces, with commas between.")] = None,
) -> tuple:
    """The chance of each face."""
    names = [name.strip() for name in faces.split(",")] if faces else None
    whole = names and all(
        name.removeprefix("-").isdecimal() and name == str(int(name)) for name in names
    )
    return (
        "Dice",
        {"column": column, "faces": [int(name) for name in names or []] if whole else names},
        file,
    )


@command("waits.csv --family Gamma --column minutes")
def univariate(
    file: File,
    family: Annotated[
        str, typer.Option(help="Exponential, Laplace, Poisson, Gamma, LogNormal or StudentT.")
    ],
    column: Column = None,
) -> tuple:
    """One column from a named family."""
    return "Univariate", {"family": family, "column": column}, file


@command("batting.csv --column hits --trials at_bats --group player")
def pooled_coins(
    file: File,
    column: Response,
    trials: Annotated[str, typer.Option(help="The column of trials.")],
    group: Group = None,
) -> tuple:
    """Many rates, pooled."""
    return "PooledCoins", {"column": column, "trials": trials, "group": group}, file


@command("schools.csv --column effect --se se --group school")
def pooled_means(
    file: File,
    column: Response,
    se: Annotated[str | None, typer.Option(help="The column of standard errors.")] = None,
    group: Group = None,
) -> tuple:
    """Many means, pooled."""
    return "PooledMeans", {"column": column, "se": se, "group": group}, file


@command("geyser.csv --column waiting --k 2")
def mixture(
    file: File,
    column: Column = None,
    k: Annotated[int, typer.Option("--k", "-k", help="The number of components.")] = 2,
    shared_sigma: Annotated[
        bool, typer.Option("--shared-sigma", help="One sd for all components.")
    ] = False,
) -> tuple:
    """A mixture of normals."""
    return "GaussianMixture", {"column": column, "k": k, "shared_sigma": shared_sigma}, file


@command("my_model.py data.csv")
def pymc(
    script: Annotated[
        Path,
        typer.Argument(help="A Python file, which is run. It defines model(data) -> pm.Model."),
    ],
    file: OptionalFile = None,
    latent: Annotated[
        list[str] | None, typer.Option(help="A variable to integrate out. Repeatable.")
    ] = None,
    potential: Annotated[
        list[str] | None, typer.Option(help="NAME=prior or NAME=likelihood. Repeatable.")
    ] = None,
) -> tuple:
    """Your own PyMC model."""
    return "from_pymc", {"script": script, "latent": latent, "potentials": potential}, file


@app.command(
    help=(
        "Write the report of a saved fit.\n\n\b\nExample:\n  bayescoin report fit.nc --output"
        " fit.html"
    )
)
def report(
    saved: Annotated[Path, typer.Argument(help="A file from --save or Fit.save.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "--report", "-o", help="By default, the same name with .html."),
    ] = None,
) -> None:
    from bayescoin import commands

    commands.report(saved, output or saved.with_suffix(".html"))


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
        usage = hasattr(error, "format_message")
        if not (usage or isinstance(error, InputError | OSError)):
            raise
        print(f"bayescoin: {inert(error.format_message() if usage else error)}", file=sys.stderr)  # type: ignore[attr-defined]
        sys.exit(2)
