"""From a model and labelled cases to a gated version, and a page with before and after."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from scipy.special import softmax

from kneeml.data.external import unpacked
from kneeml.errors import KneemlError
from kneeml.evaluation.calibration import Calibrated
from kneeml.evaluation.intervals import Floats
from kneeml.files import scratch_beside
from kneeml.models.sspe.objective import Grading
from kneeml.outputs import Kind, writing_folder
from kneeml.pipeline.adaptation.labels_needed import Learner, label_curve
from kneeml.pipeline.adaptation.local import Local, read_local
from kneeml.pipeline.adaptation.outcome import logits_behind, set_operating_point, try_ways
from kneeml.pipeline.adaptation.retraining import Chosen, Retraining
from kneeml.pipeline.adaptation.summary import Summary
from kneeml.pipeline.adaptation.version import run_record, write_adapted
from kneeml.prediction.packages import settings_of, stated_id
from kneeml.prediction.provenance import Reference, input_keys
from kneeml.privacy import access_to, restrict
from kneeml.registry.lookup import find_package
from kneeml.registry.promotion import standing, submit
from kneeml.registry.runs import log_report
from kneeml.registry.versions import require_free_name
from kneeml.runtime.bundle import BUNDLE
from kneeml.runtime.hashing import digest, hash_files
from kneeml.runtime.settings import Settings
from kneeml.training.weights import Trained
from kneeml.workspace import Workspace
from kneeml.workspace.key import require_key
from kneeml.workspace.params.schema import Selection

ADAPTATION = Kind(
    "adapt",
    files=("metrics.json", "report.html", "predictions.csv", "manifest.csv"),
    needs_own_folder=True,
)
DEFAULT_NAMES = {"xray": "knee-oa-site", "mri": "knee-acl-site"}
ONLY_CALIBRATION = (
    "Only a calibration was tried. The other ways need one X-ray network, with its weights."
)
_CODE = [
    Path(__file__).parents[2] / name
    for name in ("pipeline/adaptation", "training", "models", "runtime")
]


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
    settings = settings_of(start)
    if (workspace.home.root / model / BUNDLE).is_dir():
        model = start.resolve().name  # The new model names it, and must not hold a path.
    name = name or DEFAULT_NAMES[settings.task]
    require_free_name(workspace, name, "--name")
    folder, home = folder or workspace.root / "adaptations" / name, workspace.model(name).adapting

    with (
        _alone(home),
        writing_folder(folder, ADAPTATION, [path]) as draft,
        scratch_beside(home / "work") as scratch,
    ):
        key = require_key(workspace)
        restrict(home, access_to([path], home))  # It keeps the cases' ids, and a zip's files.
        place, origin = _lasting_place(path, home), path.resolve().name
        network, arrays = None if point else _network(start, settings), scratch / "arrays.npy"
        # Only a network learns from labels that are not blind.
        local = read_local(
            workspace, start, place, path, select, arrays, not point, only_blind=network is None
        )
        identity, before, curve = _identify(start, local), _unflattered(start, local), None
        if point:
            outcome = set_operating_point(settings, local, before, *point)
        else:
            retraining = None
            if network is None:
                local.cautions.append(ONLY_CALIBRATION)
            else:
                retraining = Retraining(network, settings, local, home / "folds" / identity)
            outcome = try_ways(settings, local, before, retraining, fine_tune)
            learn = _learner(settings, local, retraining)
            curve = label_curve(local, outcome.before, learn, settings.target.calibration.median)
        summary = Summary(model, origin, settings, local, outcome, curve)

        package = write_adapted(start, local, outcome, scratch, key)
        record = run_record(
            workspace, name, (model, start), origin, identity, outcome, summary.figures()
        )
        after = {key: row.after for key, row in summary.rows.items()} | {"cases": summary.cases()}
        version = submit(
            workspace, package, record, local.cases[local.blind], after, "kneeml adapt"
        )
        summary.write(draft, version)
        log_report(version.store, record, stated_id(package), draft, summary.figures())

    page = f"See {folder / 'report.html'}"
    return [*summary.lines(), standing(version), page]


@contextmanager
def _alone(home: Path) -> Iterator[None]:
    home.mkdir(parents=True, exist_ok=True)
    lock = FileLock(home / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise KneemlError(f"{home.name} is being adapted already. Wait for that to end.") from None
    try:
        yield
    finally:
        lock.release()


def _lasting_place(path: Path, home: Path) -> Path:
    """A zip file stays unpacked, since `kneeml promote` reads the cases again."""
    if not path.is_file() or path.suffix.lower() != ".zip":
        return unpacked(path, home).resolve()
    shutil.rmtree(into := home / "unpacked" / digest(path).hex()[:16], ignore_errors=True)
    return unpacked(path, into).resolve()


def _identify(start: Path, local: Local) -> str:
    cases = local.cases[["truth", "fold"]].assign(key=input_keys(local.cases), blind=local.blind)
    described = f"{stated_id(start)} {hash_files(*_CODE)} {cases.to_csv()}"
    return hashlib.sha256(described.encode(errors="surrogateescape")).hexdigest()[:16]


def _unflattered(start: Path, local: Local) -> Floats:
    """A model that was adapted on these cases has held-out answers for them."""
    stored, keys = Reference.load(start).held_out, input_keys(local.cases)
    return np.array([stored.get(k, p) for k, p in zip(keys, local.probabilities, strict=True)])


def _network(start: Path, settings: Settings) -> Grading | None:
    """None unless it can be trained further."""
    trained = Trained.find(start) if len(settings.networks) == 1 else None
    return objective if trained and isinstance(objective := trained.restore(), Grading) else None


def _learner(settings: Settings, local: Local, retraining: Retraining | None) -> Learner:
    logits = logits_behind(local.probabilities, settings.target.calibration)

    def learn(chosen: Chosen) -> Floats:
        if retraining:
            return np.asarray(softmax(retraining.head_logits(chosen), axis=1))
        return Calibrated.fit(logits[chosen], local.truth[chosen]).calibration.probabilities(logits)

    return learn
