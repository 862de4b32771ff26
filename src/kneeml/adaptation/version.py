"""From an outcome to a package, and from that to a gated version in the registry."""

import shutil
from dataclasses import replace
from pathlib import Path

from kneeml.adaptation.local import Local
from kneeml.adaptation.outcome import Outcome, logits_behind
from kneeml.core.key import Key
from kneeml.evaluation.calibration import Calibrated
from kneeml.packaging.bundling import describe, network_logits, write_network
from kneeml.packaging.package import write_package
from kneeml.prediction.packages import open_bundle, stated_id
from kneeml.prediction.provenance import input_keys, save_trained_on
from kneeml.runtime.bundle import Bundle
from kneeml.runtime.settings import FORMAT, NETWORK_FILE, int8_file
from kneeml.tracking.lineage import origin_tags
from kneeml.training.record import RunRecord
from kneeml.training.weights import RECORD_FILE, WEIGHTS_FILE, Trained, save_weights
from kneeml.workspace import Workspace


def write_adapted(start: Path, local: Local, outcome: Outcome, folder: Path, key: Key) -> Path:
    """Write a package into the folder, with its torch weights beside it."""
    old, draft = open_bundle(start), folder / "bundle"
    settings = replace(
        old.settings, calibration=outcome.calibration, confidence=outcome.confidence, format=FORMAT
    )
    shutil.copytree(old.folder, draft)
    if outcome.objective:
        for name in (
            WEIGHTS_FILE,
            RECORD_FILE,
            *settings.networks,
            *map(int8_file, settings.networks),
        ):
            (draft / name).unlink(missing_ok=True)
        settings = replace(settings, precision="fp32", networks=[NETWORK_FILE])
        write_network(draft / NETWORK_FILE, outcome.objective, local.arrays, local.cases)
        save_trained_on(local.cases, draft, key, start)
        save_weights(outcome.objective, folder / WEIGHTS_FILE)
        logits = network_logits(Bundle.seal(draft, settings), local.arrays, local.cases)
    else:
        logits = logits_behind(local.probabilities, old.settings.calibration)
        save_trained_on(local.cases[:0], draft, key, start, local.cases)
        if trained := Trained.find(start):
            shutil.copy(trained.folder / WEIGHTS_FILE, folder)

    seen = describe(local.arrays, local.cases, local.cases, Calibrated(logits, outcome.calibration))
    held = outcome.tried[outcome.way].each.tolist()
    own = dict(zip(input_keys(local.cases), held, strict=True))
    replace(seen, held_out=own).save(draft)
    write_package(Bundle.seal(draft, settings), folder / "package")
    return folder / "package"


def describe_run(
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
