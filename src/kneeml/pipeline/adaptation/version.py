"""From an outcome to a package, and from that to a gated version in the registry."""

import shutil
from dataclasses import replace
from pathlib import Path

from kneeml.core.key import Key
from kneeml.pipeline.adaptation.local import Local
from kneeml.pipeline.adaptation.outcome import Outcome
from kneeml.prediction.packages import open_bundle, stated_id
from kneeml.prediction.provenance import input_keys, save_trained_on
from kneeml.registry.lineage import origin_tags
from kneeml.registry.packaging.bundling import make_bundle
from kneeml.registry.packaging.package import write_package
from kneeml.runtime.settings import int8_file
from kneeml.training.record import RunRecord
from kneeml.training.weights import RECORD_FILE, WEIGHTS_FILE, Trained, save_weights
from kneeml.workspace import Workspace


def write_adapted(start: Path, local: Local, outcome: Outcome, folder: Path, key: Key) -> Path:
    """Write a package into the folder, with its torch weights beside it."""
    old, draft, cases = open_bundle(start), folder / "bundle", local.cases
    shutil.copytree(old.folder, draft)
    if outcome.objective:
        networks = old.settings.networks
        for name in (WEIGHTS_FILE, RECORD_FILE, *networks, *map(int8_file, networks)):
            (draft / name).unlink(missing_ok=True)
        save_trained_on(cases, draft, key, start)
        save_weights(outcome.objective, folder / WEIGHTS_FILE)
    else:
        save_trained_on(cases[:0], draft, key, start, cases)
        if trained := Trained.find(start):
            shutil.copy(trained.folder / WEIGHTS_FILE, folder)
    held_out = outcome.tried[outcome.way].y_prob.tolist()
    bundle, _ = make_bundle(
        draft,
        replace(old.settings.recalibrated(outcome.calibration), confidence=outcome.confidence),
        [outcome.objective] if outcome.objective else None,
        local.arrays,
        cases,
        cases,
        try_int8=bool(outcome.objective) and old.settings.precision == "int8",
        held_out=dict(zip(input_keys(cases), held_out, strict=True)),
    )
    write_package(bundle, folder / "package")
    return folder / "package"


def run_record(
    workspace: Workspace,
    name: str,
    start: tuple[str, Path],
    origin: str,
    identity: str,
    outcome: Outcome,
    figures: dict[str, float],
) -> RunRecord:
    """`start` is the name and the package of the model that was adapted."""
    trained, phantom = Trained.find(start[1]), open_bundle(start[1]).settings.phantom
    tags = origin_tags(workspace.root, phantom, origin, identity) | {
        "hardware": "this machine",
        "adapted_from": f"{start[0]} ({stated_id(start[1])})",
    }
    return RunRecord(
        name,
        {"model.dataset": origin, "adapt.way": outcome.way},
        tags,
        run_id=f"{identity}-{outcome.way}".replace(" ", "-"),
        history=[figures],
        best_epoch=1,
        section=RunRecord.load(trained.folder / RECORD_FILE).section if trained else {},
    )
