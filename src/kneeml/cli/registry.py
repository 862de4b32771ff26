"""The commands for the registry."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from kneeml.cli import HERE
from kneeml.errors import KneemlError

app = Typer()
Name = Annotated[str, Argument(help="A registered name.")]
Reason = Annotated[str, Option(help="Recorded with who you are and the time.")]
MODEL_HELP = "starter, a registered name or a models:/ URI."


@app.command()
def models(model: Annotated[str | None, Argument(help=MODEL_HELP)] = None) -> None:
    """Show versions, aliases, figures and gate results, or one version's model card."""
    from kneeml.prediction.packages import CARD_FILE, STARTER
    from kneeml.registry.lookup import is_starter

    if model and is_starter(HERE, model):
        print((STARTER / CARD_FILE).read_text(encoding="utf-8"))
        return
    from kneeml.registry.card import model_card
    from kneeml.registry.overview import overview
    from kneeml.registry.store import existing_store
    from kneeml.registry.versions import find_version

    print(
        model_card(find_version(HERE, model))
        if model
        else "\n".join(overview(existing_store(HERE)))
    )


@app.command()
def promote(
    name: Name,
    version: Annotated[int, Argument(min=1)],
    reason: Reason = "",
    force: Annotated[
        bool, Option("--force", help="Even if it fails the gate. Needs --reason.")
    ] = False,
) -> None:
    """Run the gate on a version, and make it champion."""
    from kneeml.data.cohort import load_cohort, part
    from kneeml.data.manifest import read_csv
    from kneeml.registry import promotion
    from kneeml.registry.versions import find_version

    params, candidate = HERE.params(), find_version(HERE, f"models:/{name}/{version}")
    if name in params.models:
        cases = part(load_cohort(HERE, params.models[name]), "val")
    elif (kept := HERE.model(name).gated_on).exists():
        cases = read_csv(kept).astype({"truth": int})
    else:
        raise KneemlError(f"params.yaml lists no model {name}, so the gate has no data. Add it.")
    promotion.promote(candidate, cases, params.gate, reason, force)
    print(f"{name} version {version} is champion. Restart any server, so that it loads it.")


@app.command()
def rollback(name: Name, reason: Reason = "") -> None:
    """Make the previous champion champion again. `dvc repro` will not undo it."""
    from kneeml.registry.promotion import roll_back
    from kneeml.registry.store import existing_store

    version = roll_back(existing_store(HERE), name, reason)
    print(f"{name} version {version} is champion. Restart any server, so that it loads it.")


@app.command()
def export(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    folder: Annotated[Path, Argument(metavar="DIR")],
) -> None:
    """Write a folder that grades and serves on another machine, without torch or kneeml."""
    from kneeml.registry.export import export_model

    export_model(HERE, model, folder)
    print(f"Copy {folder} to the other machine. Its README.md says how to use it there.")
