"""The commands that use a model on a user's files."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from kneeml.cli import HERE, OUTPUT, Columns, Encoding, Images, OwnIds, Sheet, selection
from kneeml.errors import KneemlError

app = Typer()
AnyModel = Annotated[str, Argument(help="starter, a registered name, a models:/ URI or a folder.")]
Labelled = Annotated[Path, Argument(help="Labelled cases: a folder, a zip file or a table.")]
Goal = Annotated[
    float | None, Option(help="Train nothing, and set the threshold that reaches this.")
]
Paths = Annotated[
    list[Path], Argument(metavar="PATH...", help="Files, folders, or tables that name files.")
]


@app.command()
def predict(
    model: AnyModel,
    paths: Paths,
    output: Annotated[
        Path | None,
        Option(*OUTPUT, help="Write the table here, as CSV or .xlsx. It resumes."),
    ] = None,
    side: Annotated[
        str | None, Option(help="L or R: the side of single knees, and which to take of two.")
    ] = None,
    page: Annotated[
        Path | None, Option(help="Also write a page of pictures here, such as grades.html.")
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    column: Columns = None,
) -> None:
    """Score files as the server would, a row per knee or exam."""
    from kneeml.cli.starting import lean_imports

    with lean_imports():
        from kneeml.prediction.packages import begin_loading, settings_of
        from kneeml.registry.lookup import find_package
    package = find_package(HERE, model)  # It may load MLflow, which needs what is hidden.
    with lean_imports():
        loading = begin_loading(package)
        from kneeml.prediction.answering import require_no_error
        from kneeml.reporting.predict import predict_files
        from kneeml.runtime.xray.files import is_image

        select = None
        if column or (sheet, encoding) != (None, None) or not all(map(is_image, paths)):
            import pandas  # noqa: F401 (Folders and tables are read with it.)

            select = selection(column, sheet=sheet, encoding=encoding)
    answers = predict_files(model, package, paths, side, output, page, select, loading)
    statuses, reasons = answers["status"], answers["reason"]
    require_no_error(statuses, reasons)
    if not (scored := statuses.count("ok")):
        ((commonest, _),) = Counter(sorted(reasons)).most_common(1)
        raise KneemlError(f"Every input was refused, most often because {commonest}.")
    print(f"{scored} scored, {len(statuses) - scored} refused.", file=sys.stderr)
    if spare := list(zip(statuses, answers["use"], strict=True)).count(("ok", False)):
        print(f"Rows that repeat a knee at a visit: {spare}. See `use`.", file=sys.stderr)
    if (settings := settings_of(package)).confidence is None:
        print(settings.confidence_note(), file=sys.stderr)


@app.command()
def explain(
    model: AnyModel,
    paths: Paths,
    beside: Annotated[list[str] | None, Option(help="Another model; repeat for more.")] = None,
    output: Annotated[Path, Option(*OUTPUT, help="A folder for the page.")] = Path("explanations"),
    sheet: Sheet = None,
    encoding: Encoding = None,
    column: Columns = None,
) -> None:
    """Draw a heat map over each knee and its film, or over an exam's slices."""
    from kneeml.registry.lookup import find_package
    from kneeml.reporting import explain

    select = selection(column, sheet=sheet, encoding=encoding)
    packages = [(name, find_package(HERE, name)) for name in [model, *(beside or [])]]
    print(f"See {explain.explain(packages, paths, output, select)}")


@app.command()
def evaluate(
    model: AnyModel,
    path: Labelled,
    output: Annotated[Path, Option(*OUTPUT, help="A folder for the report.")] = Path("evaluation"),
    sheet: Sheet = None,
    encoding: Encoding = None,
    column: Columns = None,
    images: Images = None,
    own_ids: OwnIds = False,
) -> None:
    """Report on a labelled set from elsewhere, with no retraining."""
    from kneeml.registry.lookup import find_package
    from kneeml.reporting.evaluate import evaluate

    select = selection(column, sheet=sheet, encoding=encoding, images=images, own_ids=own_ids)
    print(*evaluate(HERE, model, find_package(HERE, model), path, output, select), sep="\n")


@app.command()
def compare(
    a: AnyModel,
    b: Annotated[str, Argument(help="Another, with the same classes.")],
    path: Annotated[
        Path | None, Argument(help="Labelled cases. By default, the validation split.")
    ] = None,
    output: Annotated[Path, Option(*OUTPUT, help="A folder for the tables.")] = Path("comparison"),
    sheet: Sheet = None,
    encoding: Encoding = None,
    column: Columns = None,
    images: Images = None,
    own_ids: OwnIds = False,
) -> None:
    """Give two models' paired differences, and the cases on which they disagree."""
    from kneeml.reporting.compare import compare

    select = selection(column, sheet=sheet, encoding=encoding, images=images, own_ids=own_ids)
    print(*compare(HERE, [a, b], path, output, select), sep="\n")


@app.command()
def adapt(
    model: AnyModel,
    path: Labelled,
    name: Annotated[
        str | None, Option(help="To register it under. By default knee-oa-site.")
    ] = None,
    output: Annotated[Path | None, Option(*OUTPUT, help="By default, adaptations/NAME.")] = None,
    quick: Annotated[
        bool, Option("--quick", help="Leave out fine-tuning, which takes most of the time.")
    ] = False,
    sensitivity: Goal = None,
    specificity: Goal = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    column: Columns = None,
    images: Images = None,
    own_ids: OwnIds = False,
) -> None:
    """Fit a model to your own labelled cases, and register the result. It resumes."""
    goals = {"sensitivity": sensitivity, "specificity": specificity}
    points = [(goal, value) for goal, value in goals.items() if value is not None]
    if len(points) > 1 or not all(0 < value <= 1 for _, value in points):
        raise KneemlError("Give one of --sensitivity and --specificity, as a share such as 0.9.")
    from kneeml.pipeline.adaptation.adapt import adapt

    select = selection(column, sheet=sheet, encoding=encoding, images=images, own_ids=own_ids)
    point = next(iter(points), None)
    print(*adapt(HERE, model, path, name, output, select, not quick, point), sep="\n")
