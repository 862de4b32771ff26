"""`kneeml evaluate`: a model as it is, on a labelled set from elsewhere."""

import hashlib
import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from kneeml.data.cohort import folds
from kneeml.data.external import unpacked
from kneeml.data.manifest import write_csv
from kneeml.data.reasons import left_out
from kneeml.data.tasks import task_named
from kneeml.evaluation.metrics import TITLES
from kneeml.evaluation.threshold import refit_threshold
from kneeml.files import write_whole
from kneeml.outputs import Kind, writing_folder
from kneeml.prediction.packages import load_predictor, settings_of
from kneeml.prediction.scoring import answer, one_per_case, score, two_knee_notes
from kneeml.registry.lookup import is_registered
from kneeml.registry.reads import note_test_reads
from kneeml.reporting.insight import look_into
from kneeml.reporting.outside import Outside, own_test_splits, read_outside
from kneeml.reporting.page import Subject, write_page
from kneeml.reporting.results import Results
from kneeml.runtime.predictor import Predictor
from kneeml.training.weights import Trained
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import AS_IT_IS, Gate, Selection

EVALUATION = Kind(
    "evaluate",
    files=("metrics.json", "report.html", "predictions.csv", "manifest.csv"),
    opening=rb'\{\s*"model_id".*"overlap"',
    needs_own_folder=True,
)


def evaluate(
    workspace: Workspace,
    name: str,
    package: Path,
    path: Path,
    folder: Path,
    select: Selection = AS_IT_IS,
) -> list[str]:
    with TemporaryDirectory() as scratch:
        place = unpacked(path, Path(scratch))
        with writing_folder(folder, EVALUATION, [path]) as draft:
            outside = read_outside(workspace, [package], place, path, select)
            lines = _write(workspace, name, package, outside, path.resolve().name, draft)
    return [*lines, f"See {folder / 'report.html'}"]


def _write(
    workspace: Workspace, name: str, package: Path, outside: Outside, origin: str, folder: Path
) -> list[str]:
    settings, cases, cautions = settings_of(package), outside.cases, list(outside.cautions)
    tested = own_test_splits(workspace, package, cases)
    cautions += [
        f"{count} cases are in the test split of {dataset}, which the model learnt from. So this "
        "is no outside test."
        for dataset, count in tested.items()
    ]
    answers = one_per_case(score(predictor := load_predictor(package), cases))
    cautions += two_knee_notes(answers)
    results, refit = Results(cases, answers, settings.target.class_names), None
    if results.threshold is not None:
        fold = folds(cases[results.scored], 5).to_numpy()
        refit = refit_threshold(results.predictions, fold)
    insight = None
    if trained := Trained.find(package):
        insight = look_into(trained.restore(), results, partial(_array, predictor, results))

    unit, figures = task_named(settings.task).conventions.UNIT, results.figures()
    write_page(
        folder,
        "evaluate.html",
        Subject(name, settings, results, {"This set": results.part()}, left_out(outside.manifest)),
        insight,
        (workspace.params().gate if workspace.params_file.exists() else Gate()).subgroups,
        {},
        heading="Results on its own test split" if tested else "Results on this set",
        origin=origin,
        published={},
        published_note="",
        cautions=cautions,
        refit=refit,
        layout=outside.source.layout,
    )
    write_csv(results.table(), folder / "predictions.csv")
    manifest = outside.manifest.assign(person=outside.manifest["person_id"])
    write_csv(manifest[["case", "person", "reason"]], folder / "manifest.csv")
    summary = {"model_id": results.model_id, "phantom": results.phantom, "overlap": outside.overlap}
    summary |= {"refitted_threshold": refit and refit.threshold, "people": None, **figures}
    summary |= {"cautions": cautions}
    write_whole(folder / "metrics.json", json.dumps(summary, indent=2))
    if tested:
        note_test_reads(workspace, tested, [results.model_id])
    elif is_registered(workspace, name):
        from kneeml.registry.card import tag_outside_results  # MLflow takes seconds to load.
        from kneeml.registry.versions import find_version

        store, version = find_version(workspace, name)
        key = hashlib.sha256("".join(sorted(cases["digest"])).encode()).hexdigest()[:12]
        if version.tags.get("model_id") == results.model_id:
            tag_outside_results(
                store, version.name, version.version, key, results.summary(unit, origin)
            )

    lines = [
        *outside.reading(),
        f"{results.counted(unit)} scored and {figures['refused']} refused, with 95% intervals:",
        *_figure_lines(results, settings.target.name),
    ]
    if results.phantom:
        lines.append("The model was trained on PHANTOMS.")
    return lines + cautions


def _figure_lines(results: Results, label: str) -> list[str]:
    """A paragraph for each endpoint."""
    prefix = f"{label}: " if results.findings else ""
    groups = [
        {prefix + results.titles[k]: v for k, v in group.items() if k in (*TITLES, "auc_positive")}
        for group in results.by_endpoint().values()
    ]
    groups += [
        {f"{name}: {finding.titles['auc']}": finding.estimates["auc"]}
        for name, finding in results.findings.items()
    ]
    width = max(len(title) for group in groups for title in group) + 2
    paragraphs = [[f"  {title:<{width}}{v}" for title, v in group.items()] for group in groups]
    return [line for paragraph in paragraphs for line in ["", *paragraph]][1:]


def _array(predictor: Predictor, results: Results, number: int) -> NDArray[np.uint8]:
    """It is prepared again, so that no image stays in memory."""
    case = results.cases[results.scored].iloc[number]
    (knee,) = answer(predictor, case.to_dict())
    assert knee.array is not None
    return knee.array
