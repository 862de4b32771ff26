"""The `kneeml data` commands."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Add, list and remove the workspace's data.", no_args_is_help=True)


@app.command()
def add(
    path: Annotated[Path, typer.Argument(help="A folder, a zip file or a table.")],
    name: Annotated[str | None, typer.Option(help="By default it is named after PATH.")] = None,
    link: Annotated[
        bool,
        typer.Option("--link", help="Leave it where it is. DVC hashes it, and cannot push it."),
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite an earlier copy that differs.")
    ] = False,
    label: Annotated[
        str | None, typer.Option(help="MRI: acl (the default), meniscus or abnormal.")
    ] = None,
) -> None:
    """Recognise a download or a table, copy it under data/, and say what it holds."""
    from kneeml.workspace import datasets

    print(*datasets.add(path, name, link, replace, label), sep="\n")


@app.command()
def demo(seed: Annotated[int, typer.Option(min=0, help="Draws other phantoms.")] = 0) -> None:
    """Draw phantoms, in the real layouts, for each task that has no real data."""
    from kneeml.workspace.datasets import add_phantoms

    print(*add_phantoms(seed), sep="\n")


@app.command("list")
def list_datasets() -> None:
    """List the data sets, and the models that train on them."""
    from kneeml.params.load import load_params
    from kneeml.workspace.lists import is_phantom

    params = load_params()
    if not params.datasets:
        print("There is no data. Run `kneeml data add PATH` or `kneeml data demo`.")
    for name, dataset in params.datasets.items():
        kind = "phantoms" if is_phantom(dataset) else "real"
        kind = kind if Path(dataset.path).exists() else "missing"
        models = ", ".join(key for key, model in params.models.items() if model.dataset == name)
        print(f"{name}: {dataset.task}, {kind}, in {dataset.path}; models: {models or 'none'}")


@app.command()
def remove(name: str) -> None:
    """Remove a data set, the workspace's copy of it, and its models from params.yaml."""
    from kneeml.workspace import lists

    print(*lists.remove(name), sep="\n")
