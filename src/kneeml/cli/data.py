"""The `kneeml data` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from kneeml.cli import HERE, Columns, Encoding, Images, OwnIds, Sheet, selection
from kneeml.errors import KneemlError

app = Typer(help="Add, list and remove the workspace's data.", no_args_is_help=True)


@app.command()
def add(
    path: Annotated[Path, Argument(help="A folder, a zip file or a table.")],
    name: Annotated[str | None, Option(help="By default it is named after PATH.")] = None,
    link: Annotated[
        bool, Option("--link", help="Leave it where it is. DVC hashes it, and cannot push it.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Overwrite an earlier copy that differs.")
    ] = False,
    label: Annotated[
        str | None, Option(help="MRI: acl (the default), meniscus, abnormal or all.")
    ] = None,
    grades: Annotated[
        str | None,
        Option(help="X-rays: 0,2, groups such as 0-1,2-4, or all. By default, the data's."),
    ] = None,
    features: Annotated[
        bool, Option("--features", help="X-rays: learn the data's OARSI grades beside KL.")
    ] = False,
    limit: Annotated[int | None, Option(min=1, help="Take this many people.")] = None,
    visits: Annotated[str, Option(help="OAI films: such as 00m,24m. By default, all.")] = "",
    project: Annotated[
        int | None,
        Option(min=1, help="OAI films: whose readings. By default 15, and 37 after 48m."),
    ] = None,
    own_ids: OwnIds = False,
    sheet: Sheet = None,
    encoding: Encoding = None,
    column: Columns = None,
    images: Images = None,
) -> None:
    """Recognise a download or a table, copy it under data/, and plan a model on it."""
    from kneeml.pipeline.datasets import add
    from kneeml.pipeline.lock import changing

    select = selection(
        column,
        limit=limit,
        visits=visits.replace(",", " ").split(),
        project=project,
        own_ids=own_ids,
        sheet=sheet,
        encoding=encoding,
        images=images,
    )
    if label and grades:
        raise KneemlError("--label is for MRI and --grades for X-rays. Give one.")
    label = label or grades
    with changing(HERE):
        add(
            HERE,
            path,
            name,
            link=link,
            replace=replace,
            label=label,
            features=features,
            select=select,
        ).tell()


@app.command()
def demo(
    seed: Annotated[int, Option(min=0, help="Draws other phantoms.")] = 0,
    films: Annotated[bool, Option("--films", help="Whole OAI films, not crops.")] = False,
    hard: Annotated[bool, Option("--hard", help="MRI with partial tears and mimics.")] = False,
) -> None:
    """Draw phantoms, in the real layouts, for each task that has no real data."""
    from kneeml.pipeline.lock import changing
    from kneeml.pipeline.phantoms import add_phantoms

    with changing(HERE):
        print(*add_phantoms(HERE, seed, films, hard), sep="\n")


@app.command("list")
def list_datasets() -> None:
    """List the data sets, and the models that train on them."""
    from kneeml.pipeline.params_entries import holds_phantoms

    params = HERE.params()
    if not params.datasets and not params.detectors:
        print("There is no data. Run `kneeml data add PATH` or `kneeml data demo`.")
    for name, dataset in params.datasets.items():
        kind = "phantoms" if holds_phantoms(HERE, dataset.path) else "real"
        kind = kind if Path(dataset.path).exists() else "missing"
        models = ", ".join(params.models_on(name))
        print(f"{name}: {dataset.task}, {kind}, in {dataset.path}; models: {models or 'none'}")
    for name, boxes in params.detectors.items():
        print(f"{name}: boxes for a detector, in {boxes.path}")


@app.command()
def remove(name: str) -> None:
    """Remove a data set, the workspace's copy of it, and its models from params.yaml."""
    from kneeml.pipeline import params_entries
    from kneeml.pipeline.lock import changing

    with changing(HERE):
        print(*params_entries.remove(HERE, name), sep="\n")
