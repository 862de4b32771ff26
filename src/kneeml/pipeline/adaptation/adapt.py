"""From a model and labelled cases to a gated version, and a page with before and after."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from kneeml.core.key import Key
from kneeml.data.external import finish_matched, unpacked
from kneeml.errors import KneemlError
from kneeml.evaluation.adapted_gate import AgainstParent, judge_against_parent
from kneeml.evaluation.gate_rules import Verdict
from kneeml.files import scratch_beside
from kneeml.models.sspe.objective import Grading
from kneeml.outputs import Kind, output_in, writing_folder
from kneeml.pipeline.adaptation.local import FOLDS, Local, read_local
from kneeml.pipeline.adaptation.outcome import (
    FINE_TUNING,
    NOTHING,
    Outcome,
    set_operating_point,
    try_ways,
)
from kneeml.pipeline.adaptation.retraining import Retraining
from kneeml.pipeline.adaptation.summary import Summary
from kneeml.prediction.packages import settings_of, stated_id
from kneeml.prediction.provenance import input_keys, save_trained_on
from kneeml.privacy import access_to, restrict
from kneeml.registry.champion import peek_state
from kneeml.registry.lineage import flatten, origin_tags
from kneeml.registry.lookup import find_package
from kneeml.registry.packaging.bundling import make_bundle
from kneeml.registry.packaging.gate import stability_against
from kneeml.registry.packaging.package import write_package
from kneeml.registry.promotion import standing, submit
from kneeml.registry.runs import log_report
from kneeml.registry.versions import Version, require_free_name, versions_of
from kneeml.runtime.bundle import BUNDLE
from kneeml.runtime.hashing import digest, hash_files
from kneeml.runtime.settings import int8_file
from kneeml.training.record import RunRecord
from kneeml.training.weights import RECORD_FILE, WEIGHTS_FILE, Trained, save_weights
from kneeml.workspace import Workspace
from kneeml.workspace.key import require_key
from kneeml.workspace.params.schema import Gate, Selection

ADAPTATION = Kind(
    "adapt",
    files=("metrics.json", "report.html", "predictions.csv", "manifest.csv"),
    needs_own_folder=True,
)
DEFAULT_NAMES = {"xray": "knee-oa-site", "mri": "knee-acl-site"}
ONLY_CALIBRATION = (
    "Only a calibration was tried. The other ways need one X-ray network, with its weights."
)
NO_FINE_TUNING = (
    "Fine-tuning was not tried. It would change the features that the model's further targets are "
    "read from. To train all its targets, name it as `start_from` in params.yaml."
)
POINT = "operating_point"
"""A version's tag, which holds the option that set it."""
CODE = ("pipeline/adaptation", "training", "models", "runtime")
"""The folders that decide a fold's result."""


def adapt(
    workspace: Workspace,
    model: str,
    path: Path,
    name: str | None,
    folder: Path | None,
    select: Selection,
    fine_tune: bool = True,
    point: tuple[str, float] | None = None,
) -> list[str]:
    """`point` asks for an operating point alone, such as ("sensitivity", 0.9)."""
    start = find_package(workspace, model)
    if (workspace.home.root / model / BUNDLE).is_dir():
        model = start.resolve().name  # The new model names it, and must not hold a path.
    name = name or DEFAULT_NAMES[settings_of(start).task]
    require_free_name(workspace, name, "--name")
    usual, home = workspace.root / "adaptations" / name, workspace.model(name).adapting
    folder, params = folder or usual, workspace.params().gate
    home.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(home / "lock").acquire(timeout=0)
    except Timeout:
        raise KneemlError(f"{home.name} is being adapted already. Wait for that to end.") from None

    with (
        lock,
        writing_folder(folder, ADAPTATION, [path, *select.places()]) as draft,
        scratch_beside(home / "work") as scratch,
    ):
        key = require_key(workspace)
        # It keeps the cases' ids, and a zip's files.
        restrict(home, access_to([path, *select.places()], home))
        place, network = _lasting_place(path, home), None if point else _network(start)
        # Only a network learns from labels that are not blind.
        local = read_local(workspace, start, place, path, select, scratch, not point, not network)
        identity = _identify(local)
        if point:
            outcome = set_operating_point(local, *point)
        elif network:
            if fine_tune and local.settings.targets[1:]:
                local.cautions.append(NO_FINE_TUNING)
                fine_tune = False
            outcome = try_ways(
                local, Retraining(network, local, home / "folds" / identity), fine_tune
            )
        else:
            local.cautions.append(ONLY_CALIBRATION)
            outcome = try_ways(local)
        summary = Summary(model, path.resolve().name, local, outcome)

        package = write_adapted(local, outcome, scratch, key)
        record = _run_record(workspace, name, identity, summary, params)
        blind, adapted = local.cases[local.blind], against_parent(local, outcome, package, params)
        after = {key: row.after for key, row in summary.rows.items()} | {"cases": summary.cases()}
        version = submit(workspace, package, record, blind, after, "kneeml adapt", adapted)
        notes = _follow_point(version, outcome, adapted.parent)
        notes += keep_earlier(folder, version) if folder == usual else []
        summary.write(draft, version, params.subgroups)
        finish_matched(local.source, draft)
        log_report(version.store, record, stated_id(package), draft, summary.figures())
    return [
        *summary.lines(),
        *_answer(version, model),
        standing(version),
        *notes,
        f"See {folder / 'report.html'}",
    ]


def against_parent(local: Local, outcome: Outcome, package: Path, params: Gate) -> AgainstParent:
    """On the answers that the page reports, in whose choice no case had a part."""
    before, after = (side.subset(local.blind) for side in (local.before, outcome.after))
    sets_point, is_unchanged = outcome.sets_point, outcome.way == NOTHING
    if sets_point:
        verdicts = {"parent": Verdict(True, f"only its threshold differs, for {outcome.way}")}
    elif is_unchanged:
        same = "no way of adapting clearly beat its parent on these cases, so it answers alike"
        verdicts = {"parent": Verdict(True, same, warns=True)}
    else:
        verdicts = judge_against_parent(after, before, params)
    rival = None if sets_point or is_unchanged else local.package
    verdicts["stability"] = stability_against(package, rival, after.cases, params)
    adds_nothing = is_unchanged and not outcome.confidence
    return AgainstParent(stated_id(local.package), verdicts, sets_point, adds_nothing)


def keep_earlier(folder: Path, version: Version) -> list[str]:
    """Copy another version's files into a folder of their own, before this one's replace them."""
    output, metrics = output_in(folder, ADAPTATION), Path("metrics.json")
    if not output.is_own(metrics):
        return []
    earlier = json.loads((folder / metrics).read_text())["model_id"]
    if earlier == version.tags["model_id"]:
        return []
    numbers = {v.tags.get("model_id"): v.number for v in versions_of(version.store, version.name)}
    kept = folder / f"version-{numbers.get(earlier, earlier)}"
    files = [file for file in folder.iterdir() if output.is_own(Path(file.name))]
    with writing_folder(kept, ADAPTATION, files) as draft:
        for file in files:
            shutil.copyfile(file, draft / file.name)
    return [f"The earlier version's report and tables are now in {kept}."]


def _answer(version: Version, parent: str) -> list[str]:
    """What the comparison with its parent showed. `standing` tells of a failure."""
    gate = version.gate
    if gate.outcomes.get("parent", "failed") == "failed":
        return []
    return [f"Against {parent}, {gate.checks['parent']}."]


def _follow_point(version: Version, outcome: Outcome, parent: str) -> list[str]:
    """Tag a version that has an operating point, and say so if the name has just lost one."""
    versions = versions_of(version.store, version.name)
    if outcome.sets_point:
        version.tag({POINT: f"--{outcome.way}"})
    elif outcome.way == NOTHING:
        for other in versions:
            if other.tags.get("model_id") == parent and POINT in other.tags:
                version.tag({POINT: other.tags[POINT]})
    previous = peek_state(version.store, version.name).previous
    lost = next((v.tags.get(POINT) for v in versions if v.number == previous), None)
    if not lost or POINT in version.tags or not version.is_champion():
        return []
    return [
        f"Version {previous} had an operating point, and this one has none. To set it again, run "
        f"`kneeml adapt {version.name} PATH {lost}`."
    ]


def write_adapted(local: Local, outcome: Outcome, folder: Path, key: Key) -> Path:
    """Write a package into the folder, with its torch weights beside it."""
    start, old, cases = local.package, local.settings, local.cases
    draft = shutil.copytree(start / BUNDLE, folder / "bundle")
    if outcome.objective:
        for name in (WEIGHTS_FILE, RECORD_FILE, *old.networks, *map(int8_file, old.networks)):
            (draft / name).unlink(missing_ok=True)
        save_trained_on(cases, draft, key, [start])
        save_weights(outcome.objective, folder / WEIGHTS_FILE)
    else:
        save_trained_on(cases[:0], draft, key, [start], cases)
        if trained := Trained.find(start):
            shutil.copy(trained.folder / WEIGHTS_FILE, folder)
    bundle, _ = make_bundle(
        draft,
        replace(old.recalibrated(outcome.calibration), confidence=outcome.confidence),
        [outcome.objective] if outcome.objective else None,
        local.arrays,
        cases,
        cases,
        try_int8=bool(outcome.objective) and old.precision == "int8",
        held_out=dict(
            zip(input_keys(cases), outcome.tried[outcome.way].y_prob.tolist(), strict=True)
        ),
        measured=outcome.after.subset(local.blind),
    )
    write_package(bundle, folder / "package")
    return folder / "package"


def _run_record(
    workspace: Workspace, name: str, identity: str, summary: Summary, params: Gate
) -> RunRecord:
    local, outcome, way = summary.local, summary.outcome, summary.outcome.way
    tags = origin_tags(workspace.root, local.settings.phantom, summary.origin, identity) | {
        "hardware": "this machine",
        "adapted_from": f"{summary.start} ({stated_id(local.package)})",
    }
    trained, fitted = Trained.find(local.package), outcome.calibration
    stated = {
        "way": way,
        "tried": ", ".join(outcome.tried),
        "parent": summary.start,
        "parent_id": stated_id(local.package),
        "folds": FOLDS,
        "cases": len(local.cases),
        "blind_cases": int(local.blind.sum()),
        "calibration": {"scale": fitted.scale, "biases": fitted.biases},
    }
    if outcome.sets_point:
        stated["threshold"] = fitted.cut_threshold if fitted.threshold is None else fitted.threshold
    if way == FINE_TUNING and isinstance(outcome.objective, Grading):
        stated["train"] = outcome.objective.recipe.train.model_dump()
    model = {"dataset": summary.origin, "classes": local.settings.target.classes}
    return RunRecord(
        name,
        flatten({"model": model, "adapt": stated, "gate": params.model_dump()}),
        tags,
        run_id=f"{identity}-{way}".replace(" ", "-"),
        section=RunRecord.load(trained.folder / RECORD_FILE).section if trained else {},
    )


def _lasting_place(path: Path, home: Path) -> Path:
    """A zip file stays unpacked, since `kneeml promote` reads the cases again."""
    if path.is_file() and path.suffix.lower() == ".zip":
        shutil.rmtree(home := home / "unpacked" / digest(path).hex()[:16], ignore_errors=True)
    return unpacked(path, home).resolve()


def _identify(local: Local) -> str:
    cases = local.cases[["truth", "fold"]].assign(key=input_keys(local.cases), blind=local.blind)
    code = hash_files(*(Path(__file__).parents[2] / folder for folder in CODE))
    described = f"{stated_id(local.package)} {code} {cases.to_csv()}"
    return hashlib.sha256(described.encode(errors="surrogateescape")).hexdigest()[:16]


def _network(start: Path) -> Grading | None:
    """None unless it can be trained further."""
    trained = Trained.find(start) if len(settings_of(start).networks) == 1 else None
    return objective if trained and isinstance(objective := trained.restore(), Grading) else None
