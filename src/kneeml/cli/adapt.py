"""The command that fits a model to another hospital."""

from pathlib import Path
from typing import Annotated

import typer

from kneeml.cli import AnyModel, Labelled, here
from kneeml.cli.table_options import Columns, Encoding, OwnIds, Sheet, selection
from kneeml.errors import KneemlError

app = typer.Typer()


@app.command()
def adapt(
    model: AnyModel,
    path: Labelled,
    name: Annotated[
        str | None, typer.Option(help="To register it under. By default knee-oa-site.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default, adaptations/NAME.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Leave out fine-tuning, which takes most of the time.")
    ] = False,
    sensitivity: Annotated[
        float | None, typer.Option(help="Train nothing, and set the threshold that reaches this.")
    ] = None,
    specificity: Annotated[
        float | None, typer.Option(help="Train nothing, and set the threshold that reaches this.")
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    column: Columns = None,
    own_ids: OwnIds = False,
) -> None:
    """Fit a model to your own labelled cases, and register the result. It resumes."""
    goals = {"sensitivity": sensitivity, "specificity": specificity}
    points = [(goal, value) for goal, value in goals.items() if value is not None]
    if len(points) > 1 or not all(0 < value <= 1 for _, value in points):
        raise KneemlError("Give one of --sensitivity and --specificity, as a share such as 0.9.")
    from kneeml.pipeline.adaptation.adapt import adapt

    select = selection(column, sheet=sheet, encoding=encoding, own_ids=own_ids)
    point = next(iter(points), None)
    print(*adapt(here(), model, path, name, output, select, not quick, point), sep="\n")
