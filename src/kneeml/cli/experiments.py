"""The commands for experiments."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from kneeml.cli import HERE, OUTPUT
from kneeml.errors import KneemlError

app = Typer()


@app.command()
def ablate(
    table: Annotated[
        str | None, Argument(help="A table's name or YAML file. Without one, list them.")
    ] = None,
    model: Annotated[str | None, Option(help="Whose data and classes to use.")] = None,
    seeds: Annotated[int, Option(min=1, help="Trainings per row, at its best rate.")] = 3,
    rates: Annotated[
        int | None,
        Option(min=1, max=5, help="Learning rates that each row tries. Shipped tables try 3."),
    ] = None,
    cases: Annotated[
        int | None,
        Option(min=2, help="Train on at most this many, for as many steps as on all."),
    ] = None,
    folds: Annotated[
        int | None, Option(min=2, help="Cross-validate, and leave the test split.")
    ] = None,
    changes: Annotated[
        list[str] | None, Option("--set", help="For all rows, such as train.epochs=4.")
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="Only see that it runs: a few steps, from scratch.")
    ] = False,
    estimate: Annotated[bool, Option("--estimate", help="Only say how long it takes.")] = False,
    output: Annotated[Path | None, Option(*OUTPUT, help="By default, ablations/TABLE.")] = None,
) -> None:
    """Run one of the papers' tables, and print our figures beside theirs. It resumes."""
    from kneeml.pipeline.experiments.ablate import QUICK, plan_table
    from kneeml.pipeline.experiments.tables import TABLES
    from kneeml.workspace.params.load import read_values

    if table is None:
        for name, found in read_values(TABLES).items():
            print(f"{name:<15}{found['title']}: {len(found['rows'])} rows")
        return
    overrides = (QUICK if quick else {}) | dict(map(_parse_change, changes or []))
    seeds, rates = (1, 1) if quick else (seeds, rates)
    plan = plan_table(HERE, table, model, seeds, folds or 0, overrides, rates, cases)
    print(*plan.notes, plan.time_left(), sep="\n", flush=True)
    if not estimate:
        name = Path(table).stem + f"-{cases}" * bool(cases) + "-quick" * quick
        print(plan.carry_out(output or Path("ablations", name)))


@app.command()
def crossval(
    model: Annotated[str, Argument(help="A model in params.yaml.")],
    folds: Annotated[
        int, Option(min=2, max=20, help="Groups of cases. A person's cases stay together.")
    ] = 5,
    register: Annotated[
        str | None, Option(help="Register the folds' models as one ensemble of this name.")
    ] = None,
    output: Annotated[Path | None, Option(*OUTPUT, help="By default, crossval/MODEL.")] = None,
) -> None:
    """Cross-validate a model's recipe, and leave the test split alone. It resumes."""
    from kneeml.pipeline.experiments.crossval import crossval
    from kneeml.pipeline.training_data import load_training_data

    data, folder = load_training_data(HERE, HERE.params(), model), Path("crossval", model)
    print(*crossval(HERE, model, data, folds, output or folder, register), sep="\n")


@app.command()
def search(model: Annotated[str, Argument(help="A model in params.yaml.")]) -> None:
    """Add this machine's workers to a model's search. `dvc repro` takes up the result."""
    from kneeml.pipeline.search_job import join_search

    print(join_search(HERE, model))


def _parse_change(text: str) -> tuple[str, Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        key, value = text.split("=", 1)
        return key.strip(), YAML(typ="safe").load(value)
    except (ValueError, YAMLError):
        raise KneemlError(f"--set {text}: write it as KEY=VALUE, such as train.epochs=4.") from None
