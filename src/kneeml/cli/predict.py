"""The commands that answer for new images."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from kneeml.cli import AnyModel, here
from kneeml.cli.table_options import Columns, Encoding, Sheet, selection
from kneeml.errors import KneemlError

app = typer.Typer()
Paths = Annotated[
    list[Path], typer.Argument(metavar="PATH...", help="Files, folders, or tables that name files.")
]


@app.command()
def predict(
    model: AnyModel,
    paths: Paths,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the CSV here, not to the screen.")
    ] = None,
    side: Annotated[
        str | None, typer.Option(help="L or R: the side of single knees, and which to take of two.")
    ] = None,
    page: Annotated[
        Path | None, typer.Option(help="Also write a page of pictures here, such as grades.html.")
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    column: Columns = None,
) -> None:
    """Score files as the server would, a row per knee or exam."""
    from kneeml.prediction.packages import settings_of
    from kneeml.prediction.scoring import require_no_error
    from kneeml.registry.lookup import find_package
    from kneeml.reporting.predict import predict_files

    select, package = selection(column, sheet=sheet, encoding=encoding), find_package(here(), model)
    answers = predict_files(model, package, paths, side, output, page, select)
    require_no_error(answers)
    refused = answers["reason"][answers["status"] != "ok"]
    if len(refused) == len(answers):
        raise KneemlError(f"Every input was refused, most often because {refused.mode()[0]}.")
    print(f"{len(answers) - len(refused)} scored, {len(refused)} refused.", file=sys.stderr)
    if (settings := settings_of(package)).confidence is None:
        print(settings.confidence_note(), file=sys.stderr)


@app.command()
def explain(
    model: AnyModel,
    paths: Paths,
    beside: Annotated[
        list[str] | None, typer.Option(help="Another model; repeat for more.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for the page.")] = Path(
        "explanations"
    ),
    sheet: Sheet = None,
    encoding: Encoding = None,
    column: Columns = None,
) -> None:
    """Draw a heat map over each knee and its film, or over an exam's slices."""
    from kneeml.registry.lookup import find_package
    from kneeml.reporting import explain

    select = selection(column, sheet=sheet, encoding=encoding)
    packages = [(name, find_package(here(), name)) for name in [model, *(beside or [])]]
    print(f"See {explain.explain(packages, paths, output, select)}")
