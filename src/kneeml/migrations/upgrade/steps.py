"""`kneeml upgrade`. Each step can be repeated, so one that was interrupted is simply run again."""

import shutil
import sys
from functools import partial

from kneeml.data.placements import read_placements, record_placements
from kneeml.data.readers.xray import boxes
from kneeml.data.tasks import TASKS, task_named
from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.migrations.encodings import needs_cp1252, was_cp1252
from kneeml.migrations.upgrade.carry_over import carry_detectors, carry_trainings
from kneeml.migrations.upgrade.people import joined_people, name_adapted_cases
from kneeml.migrations.upgrade.registry import clean_registry, mark_flattered_tests
from kneeml.migrations.upgrade.template import hide_patients_from_git, replace_pipeline
from kneeml.outputs import keep_as_backup
from kneeml.pipeline.create import link_code
from kneeml.pipeline.lock import UNFINISHED, UPGRADING, changing, is_current
from kneeml.pipeline.params_entries import real_data
from kneeml.pipeline.params_file import write_values
from kneeml.pipeline.processes import run_briefly
from kneeml.pipeline.recipes import has_toy_network, real_recipe, with_start
from kneeml.server.review import REVIEW_FOLDER
from kneeml.server.review.store import DATABASE, Store
from kneeml.workspace import Workspace
from kneeml.workspace.key import require_key
from kneeml.workspace.params.schema import FORMAT


def upgrade(workspace: Workspace) -> None:
    with changing(workspace, is_upgrade=True):
        workspace.params()
        link_code(workspace)
        # These are not in Git, so someone who pulls an upgraded workspace needs them too.
        name_adapted_cases(workspace)
        if (workspace.root / REVIEW_FOLDER / DATABASE).exists():
            Store(workspace.root / REVIEW_FOLDER)
        if not is_current(workspace):
            _upgrade(workspace)
        clean_registry(workspace)
    print("This workspace is up to date.")


def _upgrade(workspace: Workspace) -> None:
    params, earlier = workspace.params(), workspace.store / UNFINISHED
    for name, entry in (params.datasets | params.detectors).items():
        if not (workspace.root / entry.path).is_dir():
            raise KneemlError(
                f"{entry.path} is missing, and the upgrade reads it. Fetch it with `dvc pull`, or "
                f"take {name} out of params.yaml."
            )
    write_values(workspace, {"format": 1})  # It marks the upgrade as unfinished.
    earlier.mkdir(0o700, exist_ok=True)
    key = require_key(workspace)
    for name in params.datasets:
        record_placements(workspace, name, params.split)
        manifest, kept = workspace.dataset(name).manifest, earlier / f"{name}.csv"
        if manifest.exists() and not kept.exists():
            write_whole(kept, manifest.read_bytes())
    for path in workspace.root.glob("splits/*.json"):
        read_placements(path, key).save(path)
    replace_pipeline(workspace.root)
    hide_patients_from_git(workspace.root)
    _name_encodings(workspace)
    _replace_toys(workspace)

    if (workspace.root / "dvc.lock").exists():
        carry_detectors(workspace, workspace.params())
        _run(workspace, "index")
        mark_flattered_tests(workspace, joined_people(workspace, earlier))
        _carry_trainings_over(workspace)
    write_values(workspace, {"format": FORMAT})
    shutil.rmtree(earlier, ignore_errors=True)


def _name_encodings(workspace: Workspace) -> None:
    """Text that is not UTF-8 is no longer taken for Windows-1252 unless params.yaml says so."""
    params = workspace.params()
    for section in ("datasets", "detectors"):
        entries = getattr(params, section)
        for name, entry in entries.items():
            form = boxes.TABLE if section == "detectors" else task_named(entry.task).reader.TABLE
            select = entry.select.model_copy(update={"encoding": "cp1252"})
            read = partial(form.read, select=select)
            if not entry.select.encoding and needs_cp1252(workspace.root / entry.path, read):
                entries[name] = entry.model_copy(update={"select": select})
                write_values(workspace, {section: entries})
                print(
                    f"The table of {name} is still read as Windows-1252, as params.yaml now says."
                )
    for name in params.datasets:
        if was_cp1252(path := workspace.dataset(name).corrections):
            write_whole(path, keep_as_backup(path).read_bytes().decode("cp1252"))


def _replace_toys(workspace: Workspace) -> None:
    for task in TASKS:
        names = real_data(workspace, task)
        if not names or not has_toy_network(workspace.params(), task):
            continue
        write_values(workspace, real_recipe(workspace, task, names[0]))
        params = workspace.params()
        models = {
            key: with_start(model, params) if model.task == task else model
            for key, model in params.models.items()
        }
        write_values(workspace, {"models": models})
        print(f"Real {task} data was training the demo's toy network. It now has a real recipe.")


def _run(workspace: Workspace, stage: str) -> None:
    sys.stdout.flush()
    try:
        if workspace.params().datasets:
            run_briefly(workspace, stage, **{UPGRADING: "1"})
    except KneemlError:
        raise KneemlError(
            "The upgrade is not finished. Mend that, in params.yaml or with `kneeml data`, and "
            "run it again."
        ) from None


def _carry_trainings_over(workspace: Workspace) -> None:
    if (params := workspace.params()).models:
        print("Preparing the data again, to see whether it is what the models learnt from.")
        _run(workspace, "cohort")
    kept = carry_trainings(workspace, params)
    for name in params.models:
        outcome = "keeps its training" if name in kept else "will be trained, as it is out of date"
        print(f"{name} {outcome}.")
    print("Registered models answer as before. `dvc repro` packages the weights with this")
    print("release's code, as a new version that has to pass the gate.")
