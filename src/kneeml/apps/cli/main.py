"""The `kneeml` command."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

import kneeml
from kneeml.apps.cli import ANY_MODEL, here
from kneeml.apps.cli.adapt import app as adapt_app
from kneeml.apps.cli.data import app as data_app
from kneeml.apps.cli.experiments import app as experiments_app
from kneeml.apps.cli.registry import app as registry_app
from kneeml.apps.cli.table_options import Columns, Encoding, Sheet, selection
from kneeml.errors import KneemlError
from kneeml.pipeline.exits import VERBOSE, collect_garbage_seldom, without_traceback

app = typer.Typer(
    help=kneeml.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(data_app, name="data")
app.add_typer(adapt_app)
app.add_typer(registry_app)
app.add_typer(experiments_app)
PRESET_HELP = "demo, cpu, best, starter, gpu or paper."


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("kneeml"))
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show the traceback of an internal error.")
    ] = False,
) -> None:
    if verbose:
        os.environ[VERBOSE] = "1"


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    preset: Annotated[str, typer.Option(help=PRESET_HELP)] = "demo",
) -> None:
    """Make a workspace. In an existing one, restore what is missing and change nothing else."""
    from kneeml.pipeline.create import create_workspace

    for note in create_workspace(folder, preset):
        print(note)
    print(f"{folder} is a workspace. In it, run `kneeml data add PATH` or `kneeml data demo`,")
    print("then `dvc repro`.")


@app.command()
def upgrade() -> None:
    """Bring a workspace from an older kneeml to this one. It keeps models, splits and training."""
    from kneeml.pipeline import upgrade

    upgrade.upgrade(here())


@app.command()
def preset(name: Annotated[str, typer.Argument(help=PRESET_HELP)]) -> None:
    """Rewrite params.yaml from a preset, keeping its data sets and models."""
    from kneeml.params.load import read_values
    from kneeml.pipeline.params_file import write_preset

    read_values(here().params_file)
    print(*write_preset(here(), name), sep="\n")


@app.command()
def predict(
    model: Annotated[str, typer.Argument(help=ANY_MODEL)],
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the CSV here, not to the screen.")
    ] = None,
    side: Annotated[
        str | None, typer.Option(help="L or R: the side of single knees, and which to take of two.")
    ] = None,
    page: Annotated[
        Path | None, typer.Option(help="Also write a page of pictures here, such as grades.html.")
    ] = None,
) -> None:
    """Score files as the server would, a row per knee or exam."""
    from kneeml.apps.predict import predict_files
    from kneeml.prediction.scoring import require_no_error
    from kneeml.tracking.lookup import find_package

    answers = predict_files(model, find_package(here(), model), paths, side, output, page)
    require_no_error(answers)
    refused = answers["reason"][answers["status"] != "ok"]
    if len(refused) == len(answers):
        raise KneemlError(f"Every input was refused, most often because {refused.mode()[0]}.")
    print(f"{len(answers) - len(refused)} scored, {len(refused)} refused.", file=sys.stderr)


@app.command()
def evaluate(
    model: Annotated[str, typer.Argument(help=ANY_MODEL)],
    path: Annotated[Path, typer.Argument(help="Labelled cases: a folder, a zip file or a table.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for the report.")] = Path(
        "evaluation"
    ),
    sheet: Sheet = None,
    encoding: Encoding = None,
    column: Columns = None,
) -> None:
    """Report on a labelled set from elsewhere, with no retraining."""
    from kneeml.reporting.evaluate import evaluate
    from kneeml.tracking.lookup import find_package

    select = selection(column, sheet=sheet, encoding=encoding)
    print(*evaluate(here(), model, find_package(here(), model), path, output, select), sep="\n")


@app.command()
def ui(
    mlflow_port: Annotated[int, typer.Option(min=1, max=65535, help="MLflow's port.")] = 5000,
    prefect_port: Annotated[int, typer.Option(min=1, max=65535, help="Prefect's port.")] = 4200,
) -> None:
    """Start MLflow and Prefect on 127.0.0.1, and run the flows that are due."""
    from kneeml.apps.ui import run_ui

    run_ui(here(), mlflow_port, prefect_port)


def main() -> None:
    collect_garbage_seldom()
    # People add --verbose to the end of the command that failed.
    with without_traceback():
        app(sorted(sys.argv[1:], key=lambda word: word != "--verbose"))
