"""The commands that measure models on labelled cases."""

from pathlib import Path
from typing import Annotated

import typer

from kneeml.cli import AnyModel, Labelled, here
from kneeml.cli.table_options import Columns, Encoding, OwnIds, Sheet, selection

app = typer.Typer()


@app.command()
def evaluate(
    model: AnyModel,
    path: Labelled,
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for the report.")] = Path(
        "evaluation"
    ),
    sheet: Sheet = None,
    encoding: Encoding = None,
    column: Columns = None,
    own_ids: OwnIds = False,
) -> None:
    """Report on a labelled set from elsewhere, with no retraining."""
    from kneeml.registry.lookup import find_package
    from kneeml.reporting.evaluate import evaluate

    select = selection(column, sheet=sheet, encoding=encoding, own_ids=own_ids)
    print(*evaluate(here(), model, find_package(here(), model), path, output, select), sep="\n")


@app.command()
def compare(
    a: AnyModel,
    b: Annotated[str, typer.Argument(help="Another, with the same classes.")],
    path: Annotated[
        Path | None, typer.Argument(help="Labelled cases. By default, the validation split.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for the tables.")] = Path(
        "comparison"
    ),
    sheet: Sheet = None,
    encoding: Encoding = None,
    column: Columns = None,
    own_ids: OwnIds = False,
) -> None:
    """Give two models' paired differences, and the cases on which they disagree."""
    from kneeml.reporting.compare import compare

    select = selection(column, sheet=sheet, encoding=encoding, own_ids=own_ids)
    print(*compare(here(), [a, b], path, output, select), sep="\n")
