"""`kneeml upgrade`. Each step can be repeated, so one that was interrupted is simply run again."""

import shutil

from kneeml.data.placements import read_placements, record_placements
from kneeml.data.tasks import TASKS
from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.migrations.upgrade.carry_over import carry_detectors, carry_trainings
from kneeml.migrations.upgrade.encodings import name_encodings
from kneeml.migrations.upgrade.oarsi_columns import release_oarsi_columns
from kneeml.migrations.upgrade.people import joined_people, name_adapted_cases
from kneeml.migrations.upgrade.registry import clean_registry, mark_flattered_tests
from kneeml.migrations.upgrade.template import hide_patients_from_git, replace_pipeline
from kneeml.pipeline.create import link_code
from kneeml.pipeline.lock import UNFINISHED, UPGRADING, changing, is_current
from kneeml.pipeline.params_entries import real_data
from kneeml.pipeline.params_file import write_values
from kneeml.pipeline.processes import run_briefly
from kneeml.pipeline.recipes import replace_toy, with_start
from kneeml.pipeline.starts import align_as_parents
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
    name_encodings(workspace)
    release_oarsi_columns(workspace)
    _replace_toys(workspace)
    for note in align_as_parents(workspace):  # The starter is this release's.
        print(note)

    if (workspace.root / "dvc.lock").exists():
        carry_detectors(workspace, workspace.params())
        _run(workspace, "index")
        mark_flattered_tests(workspace, joined_people(workspace, earlier))
        _carry_trainings_over(workspace)
    write_values(workspace, {"format": FORMAT})
    shutil.rmtree(earlier, ignore_errors=True)


def _replace_toys(workspace: Workspace) -> None:
    for task in TASKS:
        if (names := real_data(workspace, task)) and replace_toy(workspace, task, names[0]):
            params = workspace.params()
            started = {k: with_start(m, params) for k, m in params.models.items() if m.task == task}
            write_values(workspace, {"models": params.models | started})
            print(f"Real {task} data had the demo's toy network. It now has a real recipe.")


def _run(workspace: Workspace, stage: str) -> None:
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
