"""The `kneeml` command, and those of its commands that look after a workspace."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer
from typer.core import TyperGroup

import kneeml
from kneeml.cli import HERE, data, experiments, models, reading, registry
from kneeml.errors import FULL_INSTALL
from kneeml.pipeline.exits import VERBOSE, free_memory_seldom, without_traceback

PANELS = {
    "Try these first": ("predict", "review", "evaluate"),
    "Use a model at your hospital": ("adapt", "compare", "explain", "listen"),
    "Train your own, with `dvc repro`": ("init", "data", "preset", "ui"),
    "Manage the registry": ("models", "promote", "rollback", "export"),
    "Experiment": ("crossval", "ablate", "search"),
    "Maintain": ("doctor", "upgrade"),
}


class ByJob(TyperGroup):
    """Shows the commands in `PANELS`."""

    def list_commands(self, ctx: Any) -> list[str]:
        for panel, names in PANELS.items():
            for name in names:
                self.commands[name].rich_help_panel = panel  # type: ignore[attr-defined]
        return [name for names in PANELS.values() for name in names]


app = Typer(
    cls=ByJob,
    help=kneeml.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(data.app, name="data")
for module in (models, reading, registry, experiments):
    app.add_typer(module.app)
PRESET_HELP = "demo, finetune, cpu, best, starter, gpu or paper."


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("kneeml"))
        raise Exit


@app.callback()
def options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
    verbose: Annotated[
        bool, Option("--verbose", help="Show the traceback of an internal error.")
    ] = False,
) -> None:
    if verbose:
        os.environ[VERBOSE] = "1"


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="DIR")],
    preset: Annotated[str, Option(help=PRESET_HELP)] = "demo",
) -> None:
    """Make a workspace. In an existing one, restore what is missing and change nothing else."""
    from kneeml.pipeline.create import create_workspace

    create_workspace(folder, preset)
    if not find_spec("torch"):
        print(f"{folder} is a workspace, but adapting and training need torch. {FULL_INSTALL}")
        return
    print(f"{folder} is a workspace. In it, `kneeml adapt` fits a model to your own grades.")
    print(
        "To train one instead, run `kneeml data add PATH` or `kneeml data demo`, then `dvc repro`."
    )


@app.command()
def upgrade() -> None:
    """Bring a workspace from an older kneeml to this one. It keeps models, splits and training."""
    from kneeml.migrations.upgrade.steps import upgrade

    upgrade(HERE)


@app.command()
def preset(name: Annotated[str, Argument(help=PRESET_HELP)]) -> None:
    """Rewrite params.yaml from a preset, keeping its data sets and models."""
    from kneeml.pipeline.lock import changing
    from kneeml.pipeline.recipes import change_preset

    with changing(HERE):
        print(*change_preset(HERE, name), sep="\n")


@app.command()
def ui(
    mlflow_port: Annotated[int, Option(min=1, max=65535, help="MLflow's port.")] = 5000,
    prefect_port: Annotated[int, Option(min=1, max=65535, help="Prefect's port.")] = 4200,
) -> None:
    """Start MLflow and Prefect on 127.0.0.1, and run the flows that are due."""
    from kneeml.pipeline.ui import run_ui

    run_ui(HERE, mlflow_port, prefect_port)


@app.command()
def doctor(
    train: Annotated[
        bool, Option("--train", help="Instead of timing the presets, test training on the device.")
    ] = False,
) -> None:
    """Say what this machine has, and how long each preset would train on it."""
    from kneeml.doctor import tell
    from kneeml.doctor.machine import describe

    failures = tell(describe(HERE))
    if train:
        from kneeml.doctor.trial import try_training

        failures += tell(try_training())
    elif find_spec("torch"):
        from kneeml.doctor.presets import estimate_presets

        tell(estimate_presets())
    if failures:
        raise kneeml.KneemlError(f"{failures} of these checks failed.")


def main() -> None:
    free_memory_seldom()
    # Else pydantic looks for them in every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # So that a command which is told to end still clears its drafts.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # People add --verbose to the end of the command that failed.
    sys.argv[1:] = sorted(sys.argv[1:], key=lambda word: word != "--verbose")
    with without_traceback():
        app()  # With no arguments given, it expands *.dcm, which Windows's shells do not.
